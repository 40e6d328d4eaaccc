"""The kernel languages other than Triton.

Each has a backend folder in this package, and a pip extra of the same name.
"""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from hw_kernels.errors import UnavailableError


@dataclass(frozen=True)
class Language:
    name: str
    title: str
    library: str  # the module that its extra installs
    on_gpu: bool  # If false, the language takes CPU tensors, and only its output values can be checked.

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name(self.name)

    @property
    def answers(self) -> dict[str, Path]:
        """The language's exercises, which are the files that have a SOLUTION region."""
        return {file.stem: file for file in sorted(self.folder.glob("*.py")) if b" SOLUTION: " in file.read_bytes()}

    @property
    def installed(self) -> bool:
        return bool(find_spec(self.library.partition(".")[0]) and find_spec(self.library))

    def require(self) -> None:
        if not self.installed:
            advice = (
                "Triton is for Linux" if self.library == "triton" else f"in the clone, pip install '.[{self.name}]'"
            )
            raise UnavailableError(f"{self.title} needs {self.library}, which is not installed; {advice}")


LANGUAGES = {
    language.name: language
    for language in (
        Language("gluon", "Gluon", "triton", on_gpu=True),
        Language("cuda", "CUDA C", "cuda.core", on_gpu=True),
        Language("cutile", "cuTile", "cuda.tile", on_gpu=True),
        Language("pallas", "Pallas", "jax", on_gpu=False),
        Language("mlx", "MLX", "mlx", on_gpu=False),
    )
}
IMPORT = re.compile(
    rf"^(?:from|import) (?:hw_kernels|triton\.experimental)(?:\.| import )({'|'.join(LANGUAGES)})\b", re.M
)


def language_of(file: Path) -> Language | None:
    """Find a file's language from its imports. None means Triton."""
    found = IMPORT.search(file.read_text(encoding="utf-8-sig", errors="replace"))
    return LANGUAGES[found[1]] if found else None
