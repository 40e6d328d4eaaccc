"""Give a plan's ops gradients, so that `loss.backward()` runs the plan's backward ops.

    rms_norm = differentiable("rms_norm", "my_kernels")
    rms_norm(x, weight, 1e-5).sum().backward()

A model that only generates has an ordinary `Plan`, and runs none of this code.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from functools import partial
from inspect import Signature, signature
from typing import Any

import torch
from torch import Tensor

from hw_kernels.errors import KernelError, UsageError, suggest, warn
from hw_kernels.gradients import RULES, Gradients
from hw_kernels.plan import UNFUSED, Ops, Plan
from scratch_reference import OPS, Op, all_parts, parts_of


class TrainingPlan(Plan):
    """A plan whose tables also have slots for the backward ops, and whose functions have gradients."""

    def bind(self, scope: str, uses: Iterable[str], idle: Container[str] = ()) -> Ops:
        uses = frozenset(uses)
        forward = set(uses).union(*map(all_parts, uses))
        backward = {f"{op}_backward" for op in forward} & OPS.keys()
        saving = {"attention_with_lse"} if "attention" in forward else set()
        ops = super().bind(scope, forward | backward | saving, idle)
        functions = {op: with_gradients(op, ops) if has_gradients(op) else ops.functions[op] for op in uses}
        return replace(ops, functions=functions)

    def left_to_reference(self, tables: Sequence[Ops]) -> list[str]:
        """The backward ops that are still TODO: a kernel runs the forward pass, but the reference runs the backward."""
        return sorted(
            {
                backward.op
                for table in tables
                for op, slot in table.slots.items()
                if (backward := table.slots.get(f"{op}_backward")) and backward.backend == "torch"
                if slot.backend not in ("torch", UNFUSED)
            }
        )


def differentiable(op: str, kernels: str) -> Op:
    """An op as a function with gradients. `kernels` is a plan, such as "my_kernels" or "tuned".

    The function takes the reference's arguments. It returns what the op returns, except that `linear_cross_entropy`
    returns only the mean loss. A warning names the gradients that PyTorch computes in place of a kernel.
    """
    if op not in OPS:
        raise UsageError(f"there is no op '{op}'; {suggest(op, OPS)}")
    if not has_gradients(op):
        raise UsageError(f"{op} has no gradient, because it writes a cache, rounds its values or is a step of training")
    plan = TrainingPlan(kernels)
    table = plan.bind("decoder.0", [op])
    plan.check([table])
    if todo := sorted({*plan.unfinished([table]), *plan.left_to_reference([table])}):
        warn(f"still TODO, and so not run from {kernels}: {', '.join(todo)}")
    if op not in RULES and table.slots[op].backend not in ("torch", UNFUSED):
        warn(f"{op} has no backward op, so autograd computes its gradients from the reference")
    return table.functions[op]


def has_gradients(op: str) -> bool:
    is_rounded = OPS[op].__module__.rpartition(".")[2].startswith(("fp8", "int4"))
    writes_a_cache = "cache_append" in {op, *all_parts(op)}
    return not (is_rounded or writes_a_cache or op.endswith("_backward") or op == "adamw")


def with_gradients(op: str, ops: Ops) -> Op:
    """Wrap one of the table's functions. If a fusion runs as its parts, only the parts are wrapped."""
    parts = {part: with_gradients(part, ops) for part in parts_of(OPS[op])}
    reference = partial(OPS[op], **parts)
    if ops.is_unfused(op) and op != "attention":  # attention's backward op covers all three of its parts
        return reference
    own = Signature([each for each in signature(OPS[op]).parameters.values() if each.name not in parts])
    names = list(own.parameters)
    backward = partial(RULES[op], ops) if op in RULES else partial(by_autograd, reference, names)

    def function(*args: Any, **kwargs: Any) -> Any:
        call = own.bind(*args, **kwargs)
        call.apply_defaults()
        return Step.apply(op, names, partial(run_forward, op, ops), backward, *call.args)

    return function


def run_forward(op: str, ops: Ops, *args: Any) -> tuple[Any, Sequence[Tensor]]:
    """The op's result, and what its rule needs besides its arguments."""
    if op == "attention":
        out, lse = ops.attention_with_lse(*args)
        return out, (out, lse)
    if op == "linear_cross_entropy":
        _, weight, targets, _ = args
        is_entry = (targets >= 0) & (targets < len(weight))  # an `if` on this would wait for the GPU
        torch._assert_async(is_entry.all(), "a target is outside the vocabulary; remove the tokens with target -100")
        losses, dx, dweight = ops.linear_cross_entropy(*args)
        return losses.mean(), (dx, dweight)
    return ops.functions[op](*args), ()


def by_autograd(reference: Op, names: Sequence[str], *given: Any) -> Gradients:
    """The rule for any other op: run its reference again, and let autograd go back through that."""
    dys, args = given[: -len(names)], given[-len(names) :]
    inputs = {
        name: x.detach().requires_grad_()
        for name, x in zip(names, args, strict=True)
        if isinstance(x, Tensor) and x.requires_grad
    }
    with torch.enable_grad():
        result = reference(*(inputs.get(name, x) for name, x in zip(names, args, strict=True)))
    pairs = zip(result if isinstance(result, tuple) else [result], dys, strict=True)
    ys, dys = zip(*((y, dy) for y, dy in pairs if y.requires_grad), strict=True)
    return dict(zip(inputs, torch.autograd.grad(ys, list(inputs.values()), dys, materialize_grads=True), strict=True))


class Step(torch.autograd.Function):
    """One call of an op, as autograd records it. Autograd does not look inside `forward` or `backward`."""

    @staticmethod
    def forward(
        ctx: Any, op: str, names: list[str], forward: Op, backward: Callable[..., Gradients], *args: Any
    ) -> Any:
        result, saved = forward(*args)
        ctx.op, ctx.names, ctx.rule = op, names, backward
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in (*args, *saved)))
        ctx.scalars = [None if isinstance(x, Tensor) else x for x in (*args, *saved)]
        return result.detach() if isinstance(result, Tensor) else result  # or `y += 1` fails if the op returns a view

    @staticmethod
    def backward(ctx: Any, *dys: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise UsageError(f"the gradient of {ctx.op} has no gradient of its own, so create_graph=True cannot work")
        args = (scalar if x is None else x for x, scalar in zip(ctx.saved_tensors, ctx.scalars, strict=True))
        gradients = ctx.rule(*(dy.contiguous() for dy in dys), *args)
        wanted = dict(zip(ctx.names, ctx.needs_input_grad[4:], strict=True))
        if missing := [name for name in wanted if wanted[name] and name not in gradients]:
            raise UsageError(f"{ctx.op} gives no gradient for `{missing[0]}`; pass `{missing[0]}.detach()`")
        if empty := [name for name in wanted if wanted[name] and gradients[name] is None]:
            raise KernelError(f"the backward pass of {ctx.op} returns None as the gradient of `{empty[0]}`")
        return None, None, None, None, *(gradients[name] if wanted[name] else None for name in wanted)
