"""How exercises are to be checked."""

from dataclasses import dataclass
from pathlib import Path

from hw_kernels.cards import TARGETS, Card, installed_card
from hw_kernels.errors import UsageError, suggest
from hw_llm_decode.loading import choose_device


@dataclass(frozen=True)
class Settings:
    device: str | None = None  # by default the GPU, if there is one, after the interpreter
    card: str | None = None  # the one to compile for: by default that GPU, or else sm_89
    verbose: bool = False
    seconds: float = 20  # for each case
    saved: Path | None = None  # a call to replay, in place of the cases
    seed: int | None = None  # by default a fresh one

    def __post_init__(self) -> None:
        if self.card is not None and self.card not in TARGETS:
            raise UsageError(f"there is no card '{self.card}'; {suggest(self.card, TARGETS)}")

    @property
    def use_gpu(self) -> bool:
        return choose_device(self.device).type == "cuda"

    @property
    def gpu(self) -> Card | None:
        return installed_card(choose_device(self.device)) if self.use_gpu else None

    @property
    def target(self) -> Card:
        return TARGETS[self.card] if self.card else self.gpu or TARGETS["sm_89"]


DEFAULTS = Settings()
