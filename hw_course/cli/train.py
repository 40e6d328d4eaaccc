"""hw train"""

from math import isfinite
from pathlib import Path
from shlex import join
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from hw_course.cli import options
from hw_course.cli.files import can_draw_charts
from hw_course.cli.output import console, print_json, remark, remark_on_plan, working
from hw_course.reports.terminal import show
from hw_kernels.errors import UsageError, UserError

if TYPE_CHECKING:
    from hw_course.train.model import TrainedModel


def train(
    data: Annotated[Path, Option(help="The text to learn, in UTF-8.", show_default=False)],
    model: Annotated[
        str | None, Option(help="A hub id, a folder, a short name or tiny.", show_default="smollm2; on a CPU, tiny")
    ] = None,
    kernels: options.Kernels = None,
    steps: Annotated[int, Option(min=1, help="Stop when this many steps are done in all.")] = 50,
    out: Annotated[Path | None, Option(help="Save the model and a chart here, and resume from here.")] = None,
    batch: Annotated[int, Option(min=1, help="Sequences in a step, over all processes.")] = 4,
    length: Annotated[int | None, Option(min=1, help="Tokens in a sequence.", show_default="256; on a CPU, 32")] = None,
    lr: Annotated[float | None, Option(help="The learning rate.", show_default="1e-4; for tiny, 1e-2")] = None,
    seed: Annotated[int, Option(help="Chooses the text of each batch.")] = 0,
    compare: Annotated[int, Option(min=0, help="Run this many of the steps with torch too.")] = 50,
    save_every: Annotated[float, Option(min=0, help="Seconds between saves.")] = 60,
    device: options.Device = None,
    dtype: Annotated[str | None, Option(help="fp32 or bf16.", show_default="bf16 on a GPU that has it")] = None,
    as_json: options.Json = False,
) -> int:
    """Train a language model on a text file, with your own backward kernels."""
    from hw_course.harness.machine import describe_machine
    from hw_course.reports.losses import losses_document, steps_of
    from hw_course.train import run as trainer
    from hw_kernels.autograd import TrainingPlan

    if lr is not None and not (isfinite(lr) and lr > 0):
        raise UsageError(f"--lr must be a number above 0, not {lr}")
    is_first, machine = trainer.is_first_process(), dict[str, Any]()

    def on_load(loaded: "TrainedModel") -> None:
        if is_first:
            machine.update(describe_machine(loaded.weights.device, loaded.weights.dtype))
            remark_on_plan(loaded, activity)
            plan, tables = cast(TrainingPlan, loaded.plan), loaded.scopes
            if todo := [op for op in plan.left_to_reference(tables) if op not in plan.unfinished(tables)]:
                remark(f"TODO: {', '.join(todo)}. Until then, the reference computes those gradients.")
            activity.stage("Training")

    def on_step(plan: str, step: int, loss: float) -> None:
        if is_first:
            activity.report(f"{plan}: step {step} of {steps}, loss {loss:.4f}")

    try:
        with working() as activity:
            if is_first:
                activity.stage("Loading the model and the text")
            run = trainer.train(
                data, model, kernels, steps, out,
                batch=batch, length=length, lr=lr, seed=seed, compare=compare, save_every=save_every,
                device=device, dtype=dtype, on_load=on_load, on_step=on_step,
            )  # fmt: skip
        if not is_first:
            return 0
        rows = steps_of(run.losses, run.torch_losses)
        setting = "{model} on {kernels}, in {dtype}. A step has {batch} × {length} tokens.".format(**run.settings)
        saved = f"The model is in {out}." if out else "Add --out to save a model."
        caution = " That is on a CPU, and says nothing about a GPU's speed." if machine["device"] == "cpu" else ""
        speed = f"It trained on {run.tokens_per_s:,.0f} tokens a second.{caution}"
        document = losses_document(rows, setting, [speed, saved])
        if out and not can_draw_charts():
            remark("The chart needs altair and vl-convert-python. Install them, and give this command again.")
        elif out:
            from hw_course.reports.loss_page import Losses, losses_html

            used = run.settings | {"data": data, "steps": len(rows)}
            command = join(["hw", "train", *(word for name in used for word in (f"--{name}", str(used[name])))])
            page = losses_html(Losses(machine, rows, command), run.settings["kernels"], document)
            (out / "loss.html").write_text(page, encoding="utf-8")
            remark(f"The chart is {out / 'loss.html'}.")
    except OSError as error:
        raise UserError(f"cannot use {error.filename or out}: {error.strerror}") from error
    if as_json:
        print_json({"losses": run.losses, "torch_losses": run.torch_losses, "tokens_per_s": run.tokens_per_s})
    else:
        show(document, console())
    return 0
