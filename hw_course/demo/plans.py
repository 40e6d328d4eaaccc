"""Plans that are typed into the page. Each plan is checked before any of its code is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hw_asr.transcribe import FAMILIES, build_recognizer
from hw_course.check.in_plans import FailedKernel, failed_kernels
from hw_course.check.sources import digest_of
from hw_course.harness.in_child import stage
from hw_kernels.backends import TRITON, Backend, has_triton, open_backend
from hw_kernels.edition import EDITION
from hw_kernels.errors import UsageError
from hw_kernels.plan import UNFUSED, Ops, Plan, Slot, parse_rule
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.loading import Model, open_weights


@dataclass(frozen=True)
class Usage:
    """What a run really called."""

    calls: dict[str, int]  # by backend
    eager_because: str | None  # on a GPU, why it was not replayed as a graph
    failed: Sequence[FailedKernel] = ()  # the files in it that the checker fails


def usage_of(model: Model) -> Usage:
    calls: dict[str, int] = {}
    for (_, backend), count in model.plan.calls.items():
        if count and backend != UNFUSED:
            calls[backend] = calls.get(backend, 0) + count
    device = model.weights.device
    failed = failed_kernels(model.plan, model.scopes, str(device), stage)
    return Usage(calls, model.eager_because if device.type == "cuda" else None, failed)


def digests(*plans: str) -> dict[Path, str]:
    """The digests of the student's files in these plans. A result is out of date when one of these files changes."""
    rules = (rule for plan in map(Plan, plans) for rule in plan.rules if rule.backend.name in plan.folders)
    files = (file for rule in rules for op, file in rule.backend.files.items() if rule.op in (None, op))
    return {file: digest_of(file) for file in files}


def built_in_backends() -> list[str]:
    return ["torch", *(EDITION.answers if has_triton() else ())]


@cache
def outline(model: str) -> Sequence[Ops]:
    """A model's scopes and their ops, from its config alone."""
    weights = open_weights(model, "cpu").sketch()
    build = build_recognizer if weights.checkpoint.config.get("model_type") in FAMILIES else LanguageModel
    return build(weights, Plan("torch")).scopes


def vetted(text: str, folders: Sequence[str], tables: Sequence[Ops]) -> Plan:
    """The plan, if it suits the model and names no folder but `folders`. No other folder is even listed."""
    allowed = [*built_in_backends(), *folders]

    def open_if_allowed(name: str) -> Backend:
        if name not in (*allowed, *TRITON):  # those say for themselves why they are unavailable
            raise UsageError(
                f"'{name}' is not a backend here; choose from {', '.join(allowed)}, or start again with --kernels DIR"
            )
        return open_backend(name)

    for rule in text.split(","):
        parse_rule(rule.strip(), open_if_allowed)
    plan = Plan(text)
    plan.check(tables)
    return plan


def kernel_slots(plan: Plan, tables: Sequence[Ops]) -> list[Slot]:
    slots = (slot for table in tables for slot in plan.slots(table.scope, table.slots).values())
    return [slot for slot in slots if slot.backend not in ("torch", UNFUSED)]


def slowness(plan: Plan, tables: Sequence[Ops], on_gpu: bool) -> str | None:
    """A warning, if the plan would keep the interpreter busy. A single layer takes it only seconds."""
    layers = {slot.scope for slot in kernel_slots(plan, tables)}
    if on_gpu or len(layers) <= 1:
        return None
    return (
        f"Without a GPU, this plan runs kernels in Triton's interpreter, in {len(layers)} of {len(tables)} layers. "
        "That can take minutes. One layer is much quicker."
    )


def opening_plans(tables: Sequence[Ops], on_gpu: bool, folders: Sequence[str] = ()) -> tuple[str, str]:
    """Two plans that are worth comparing, and quick on this machine."""
    if not EDITION.answers:
        return "torch", folders[0]
    if on_gpu:
        return "torch", "tuned"
    norm = "layer_norm" if "layer_norm" in tables[-1].slots else "rms_norm"
    return "torch", f"torch,decoder.0:{norm}=example" if has_triton() else "torch"
