"""Plans that are typed into the page. Each plan is checked before any of its code is loaded."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hw_asr.transcribe import FAMILIES, build_recognizer
from hw_course.check.in_plans import FailedKernel
from hw_course.demo.workshop import failed_in, open_model
from hw_kernels.backends import TRITON, Backend, has_triton, open_backend
from hw_kernels.edition import EDITION
from hw_kernels.errors import UsageError
from hw_kernels.plan import UNFUSED, Ops, Plan, Slot, parse_rule
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.loading import Model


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
    return Usage(calls, model.eager_because if model.weights.device.type == "cuda" else None, failed_in(model))


def own_files(text: str) -> list[Path]:
    """The student's files that a plan names."""
    rules = (rule for rule in Plan(text).rules if rule.backend.is_folder)
    return [file for rule in rules for op, file in rule.backend.files.items() if rule.op in (None, op)]


def unquoted(text: str) -> str:
    """The Swap page quotes a plan for a shell, if it has to. Such a plan may be pasted into a page too."""
    with suppress(ValueError):
        if text.strip().startswith(("'", '"')):
            return "".join(shlex.split(text))
    return text


def built_in_backends() -> list[str]:
    return ["torch", *(EDITION.answers if has_triton() else ())]


@cache
def outline(model: str) -> Sequence[Ops]:
    """A model's scopes and their ops, from its config alone."""
    weights = open_model(model, "cpu").sketch()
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
