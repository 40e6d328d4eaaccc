"""How close a model's output is to the output of the `torch` plan, and how close it must be."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from hw_course.reports.report import FAIL, PASS
from hw_llm_decode.session import Session
from hw_llm_decode.weights import Weights

WER_MARGIN = 0.02  # or one word, if that is more
PERPLEXITY_MARGIN = 0.02
ROWS_KEPT = 4


def logit_error_limit(weights: Weights) -> float:
    """On a GPU, tensor cores round fp32 operands to 11 bits. A cast to fp8 can turn a tiny difference into 6%."""
    if weights.fp8:
        return 0.25
    return 0.1 if weights.dtype != torch.float32 else 0.02 if weights.device.type == "cuda" else 1e-3


def logit_errors(logits: Tensor, wanted: Tensor) -> Tensor:
    """Each token's relative error. Adding a constant to a token's logits changes nothing, so they are centred first."""
    logits, wanted = (x.float() - x.float().mean(dim=-1, keepdim=True) for x in (logits, wanted))
    return (logits - wanted).norm(dim=-1) / wanted.norm(dim=-1)


def some_rows(x: Tensor) -> Tensor:
    """A few sequences from across the batch. The logits of every sequence would fill the GPU's memory."""
    return x[:: -(-len(x) // ROWS_KEPT)]


@dataclass
class Steps:
    """What a model chose at each step of one batch."""

    tokens: list[Tensor] = field(default_factory=list)
    logits: list[Tensor] = field(default_factory=list)  # only of `some_rows`
    running: list[list[bool]] = field(default_factory=list)  # by seat; an ended sequence's results mean nothing

    def add(self, session: Session) -> None:
        self.tokens.append(session.tokens.clone())
        self.logits.append(some_rows(session.logits).clone())
        self.running.append([seat in session.lengths for seat in range(session.batch)])


@dataclass(kw_only=True)
class Accuracy:
    """The scores of one plan, and the verdict on them. A score that does not apply is None."""

    status: str = PASS
    failures: list[str] = field(default_factory=list)
    wer: float | None = None
    perplexity: float | None = None
    top1_agreement: float | None = None
    logit_error: float | None = None
    sample: str | None = None
    wer_clip: str | None = None  # the clip with the most word errors
    wer_said: str | None = None  # that clip's two texts, normalised
    wer_heard: str | None = None

    def fail(self, reason: str) -> None:
        self.status = FAIL
        self.failures.append(reason)

    def compare_steps(self, ours: Steps, torchs: Steps, running: Sequence[list[bool]], weights: Weights) -> None:
        """Both runs were fed the same tokens. `running` is from the run that chose those tokens."""
        counted = torch.cat([some_rows(torch.tensor(step)) for step in running])
        logits, wanted = torch.cat(ours.logits)[counted], torch.cat(torchs.logits)[counted]
        tokens, wanted_tokens = (torch.cat([*map(some_rows, each.tokens)])[counted] for each in (ours, torchs))
        limit = logit_error_limit(weights)
        self.top1_agreement = (tokens == wanted_tokens).float().mean().item()
        self.logit_error = logit_errors(logits, wanted).median().item()
        if not logits.isfinite().all():
            self.fail("the logits hold NaN or infinity")
        elif not self.logit_error <= limit:
            self.fail(f"the logit error is {self.logit_error:.2g}, over the limit of {limit:g}")
        # Two logits can change places only if their errors are as large as the gap between them.
        gap = (wanted.gather(1, wanted_tokens) - wanted.gather(1, tokens.clamp(0, wanted.shape[1] - 1))).abs()
        if (gap > 2 * (logits - wanted).abs().amax(dim=1, keepdim=True)).any():
            self.fail("a token was chosen that does not have the best logit")
