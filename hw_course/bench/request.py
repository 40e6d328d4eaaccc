"""What a user asks to have measured, and the models and workloads that the request leads to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hw_asr import transcribe
from hw_course.harness.child import default_timeout
from hw_course.harness.model_workload import ModelWorkload, SpeechWorkload, TextWorkload
from hw_kernels.edition import EDITION
from hw_kernels.errors import UsageError, UserError
from hw_kernels.files import has_triton
from hw_llm_decode import generate
from hw_llm_decode.loading import open_weights
from hw_llm_decode.variant import AS_PUBLISHED, Variant
from hw_llm_decode.weights import Weights

SMALL_MODEL = "small-mla-moe"
KERNEL_PLANS = (*EDITION.answers, *EDITION.folders)


@dataclass(frozen=True)
class Request:
    """What to measure. A field that is None is chosen to suit the machine."""

    task: str | None = None  # "asr" or "llm"; by default what the model or the data is for, or else both
    model: str | None = None
    plans: Sequence[str] = ()
    data: Path | None = None
    limit: int | None = None
    batch: int = 1
    random_weights: bool = False
    against_transformers: bool = False
    device: str | None = None
    dtype: str | None = None
    language: str | None = None
    prompt_tokens: int | None = None
    new_tokens: int | None = None
    repeats: int | None = None
    eager: bool = False  # without CUDA graphs
    portable: bool = False  # without the features that only newer GPUs have
    # For a language model: the options of the same names.
    weights: str | None = None
    attention: str | None = None
    sparse: str | None = None
    cache_pages: int | None = None
    timeout: float | None = None  # seconds without progress, after which a kernel is stopped

    @property
    def variant(self) -> Variant:
        return Variant.parse(self.attention, self.sparse, self.cache_pages)

    @property
    def plans_to_run(self) -> list[str]:
        return list(self.plans) or ["torch", *(KERNEL_PLANS if has_triton() else ())]

    def seconds(self, on_gpu: bool) -> float:
        return self.timeout or default_timeout(on_gpu)

    def open(self, model: str, random: bool = False) -> Weights:
        return open_weights(model, self.device, self.dtype, random or self.random_weights, self.weights)


def models(request: Request) -> Iterator[tuple[str, Weights]]:
    task = request.task
    if request.data:
        if not request.data.exists():
            raise UserError(f"{request.data}: no such file or folder")
        if request.random_weights:
            raise UsageError("random weights have no accuracy to measure on --data; leave out one of the two")
        task = task or ("asr" if request.data.is_dir() else "llm")
    if request.model:
        weights = request.open(request.model)
        yield task or task_of(weights), weights
        return
    if request.weights in ("fp8", "int4") or request.variant != AS_PUBLISHED:
        task = task or "llm"
    for each, default in (("asr", transcribe.DEFAULT_MODEL), ("llm", generate.DEFAULT_MODEL)):
        if task in (None, each):
            yield each, request.open(default)


def one_model(request: Request) -> Weights:
    """Speech, unless the request is for text. On a CPU the default language model is the small one."""
    task, weights = next(models(request))
    return new_workload(request, task, weights, interpreted=weights.device.type == "cpu").weights


def task_of(weights: Weights) -> str:
    return "asr" if weights.checkpoint.config.get("model_type") in transcribe.FAMILIES else "llm"


def new_workload(request: Request, task: str, weights: Weights, interpreted: bool) -> ModelWorkload:
    on_cpu = weights.device.type == "cpu"
    prompt_tokens, new_tokens = (20, 4) if interpreted else (64, 16) if on_cpu else (512, 64)
    prompt_tokens, new_tokens = request.prompt_tokens or prompt_tokens, request.new_tokens or new_tokens
    limit, shortened = request.limit or (1 if interpreted else None), []
    if task == "llm" and interpreted and not (request.model or request.data or request.attention):
        weights = request.open(SMALL_MODEL, random=True)
        shortened.append("a small MLA/MoE model")
    if limit != request.limit and not weights.checkpoint.random:
        shortened.append("the first clip" if task == "asr" else "the first window of text")
    if on_cpu and task == "llm" and not request.prompt_tokens:
        shortened.append(f"a prompt of {prompt_tokens} tokens")
    if on_cpu and (task == "llm" or weights.checkpoint.random) and not request.new_tokens:
        shortened.append(f"{new_tokens} new tokens")

    who = "the interpreter" if interpreted else "a CPU"
    notes = [f"Shortened for {who}: {', '.join(shortened)}."] if shortened else []
    common = weights, request.batch, new_tokens, request.data, limit, notes, interpreted
    if task == "asr":
        if request.variant != AS_PUBLISHED:
            raise UsageError("--attention, --sparse and --cache-pages are for language models")
        return SpeechWorkload(*common, request.language)
    return TextWorkload(*common, prompt_tokens, request.variant)
