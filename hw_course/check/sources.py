"""What a verdict depends on: a kernel's file, and the helpers that the file imports from its folder."""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hw_kernels.files import DEFAULT_FOLDER, parsed


def digest_of(file: Path) -> str:
    """It changes whenever the file or one of its helpers does. A subfolder that is imported counts as a whole."""
    folder, contents, wanted = file.parent, dict[Path, bytes](), [file]
    while wanted:
        if (path := wanted.pop()) not in contents:
            with suppress(OSError):  # an editor may be saving it, and the checker reports a file that is unreadable
                contents[path] = path.read_bytes()
                for name in imports(contents[path]):
                    wanted += [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/*.py")]
    named = sorted((path.relative_to(folder).as_posix(), content) for path, content in contents.items())
    return hashlib.sha256(repr(named).encode()).hexdigest()


def imports(source: bytes) -> Iterator[str]:
    """The names that a file looks for in its own folder."""
    tree = parsed(source)
    for node in ast.walk(tree) if tree else ():
        names = (path.removeprefix(f"{DEFAULT_FOLDER}.").partition(".")[0] for path in _imported_by(node))
        yield from filter(str.isidentifier, names)


def _imported_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names):
            return [f"{module}.{alias.name}" for alias in names]
        case ast.Call(function, [ast.Constant(str(path)), *_]):
            return [path] if ast.unparse(function).endswith(("import_module", "__import__")) else []
    return []
