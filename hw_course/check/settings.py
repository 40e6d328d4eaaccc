"""How exercises are to be checked. PyTorch is imported only when the hardware is asked about."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hw_kernels.errors import UsageError, suggest

if TYPE_CHECKING:
    from hw_kernels.cards import Card


@dataclass(frozen=True)
class Settings:
    device: str | None = None  # by default the GPU, if there is one, after the interpreter
    card: str | None = None  # the card to compile for: by default that GPU, or else sm_89
    verbose: bool = False
    seconds: float = 20  # for each case
    saved: Path | None = None  # a call to replay, in place of the cases
    seed: int | None = None  # by default a new random seed
    memory_gb: float = 6  # for each exercise
    compile_ahead: bool = False  # if true, a second child compiles meanwhile. The verdict comes sooner, for more work.

    def __post_init__(self) -> None:
        if self.card is not None:
            from hw_kernels.cards import TARGETS

            if self.card not in TARGETS:
                raise UsageError(f"there is no card '{self.card}'; {suggest(self.card, TARGETS)}")

    @property
    def use_gpu(self) -> bool:
        return self.gpu is not None

    @property
    def gpu(self) -> "Card | None":
        from hw_kernels.cards import installed_card
        from hw_llm_decode.loading import choose_device

        device = choose_device(self.device)
        return installed_card(device) if device.type == "cuda" else None

    @property
    def target(self) -> "Card":
        from hw_kernels.cards import TARGETS

        return TARGETS[self.card] if self.card else self.gpu or TARGETS["sm_89"]


DEFAULTS = Settings()
