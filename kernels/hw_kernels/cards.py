"""What a launcher may know about the card that it launches on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor


@dataclass(frozen=True)
class Card:
    name: str
    capability: int  # 90 for sm_90
    processors: int
    shared_memory: int  # the bytes that one program may use
    dependent_launch: bool  # if true, a kernel may start before the previous kernel ends
    tma: bool  # if true, we have tile sizes for this card's tensor memory accelerator (TMA)

    @property
    def half(self) -> torch.dtype:
        """The 16-bit type to use on this card. bf16 needs sm_80 or later."""
        return torch.bfloat16 if self.capability >= 80 else torch.float16

    def portable(self) -> "Card":
        """This card, without the features that older cards lack."""
        return replace(self, dependent_launch=False, tma=False)


T4 = Card("T4", 75, 40, 64 * 1024, dependent_launch=False, tma=False)
A100 = Card("A100", 80, 108, 163 * 1024, dependent_launch=False, tma=False)
RTX_4090 = Card("RTX 4090", 89, 128, 99 * 1024, dependent_launch=False, tma=False)
H100 = Card("H100", 90, 132, 227 * 1024, dependent_launch=True, tma=True)
RTX_5090 = Card("RTX 5090", 120, 170, 99 * 1024, dependent_launch=True, tma=False)
TARGETS = {f"sm_{card.capability}": card for card in (RTX_4090, H100, RTX_5090)}
INTERPRETER = Card("interpreter", 0, 2, 99 * 1024, dependent_launch=False, tma=False)

_assumed: ContextVar[Card | None] = ContextVar("card", default=None)


def card_of(x: Tensor) -> Card:
    return _assumed.get() or (installed_card(x.device) if x.is_cuda else INTERPRETER)


@cache
def installed_card(device: torch.device) -> Card:
    gpu = torch.cuda.get_device_properties(device)
    capability = 10 * gpu.major + gpu.minor
    memory = gpu.shared_memory_per_block_optin  # type: ignore[attr-defined]
    return Card(gpu.name, capability, gpu.multi_processor_count, memory, capability >= 90, capability == 90)


@contextmanager
def assume(card: Card) -> Iterator[None]:
    """Make launchers choose their code paths and tiles as they would on `card`."""
    token = _assumed.set(card)
    try:
        yield
    finally:
        _assumed.reset(token)
