"""The training loop: draw a batch, compute the loss, go backward, and update the weights.

>>> train(Path("story.txt"), model="tiny", kernels="my_kernels", steps=20).losses
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from hashlib import sha256
from math import isfinite
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from hw_course.harness.timing import time_runs
from hw_course.train.model import TrainedModel, trainable, write_tiny
from hw_course.train.record import IF_NOT_FINITE, Training, resume, save_model, save_state
from hw_kernels.errors import KernelError, UsageError, UserError, first_line, out_of_memory, warn
from hw_llm_decode.graphs import Replays
from hw_llm_decode.loading import choose_device, choose_dtype, default_plan, dtype_name, open_weights

PIECE = 100_000  # characters to tokenize at a time; the tokenizer needs hundreds of bytes of memory for each


def train(
    data: Path,
    model: str | None = None,
    kernels: str | None = None,
    steps: int = 50,
    out: Path | None = None,
    *,
    batch: int = 4,
    length: int | None = None,
    lr: float | None = None,
    seed: int = 0,
    compare: int = 50,
    save_every: float = 60,
    device: str | None = None,
    dtype: str | None = None,
    on_load: Callable[[TrainedModel], None] = lambda model: None,
    on_step: Callable[[str, int, float], None] = lambda kernels, step, loss: None,
) -> Training:
    """Train until `steps` steps are done. If `out` holds a run, resume it. The options are those of `hw train`."""
    text = read_text(data)
    with processes(device, batch) as where, ExitStack() as stack:
        source = model = model or ("smollm2" if where.type == "cuda" else "tiny")
        if is_tiny := model == "tiny":
            write_tiny(Path(source := stack.enter_context(TemporaryDirectory())))
        length, lr = length or (32 if where.type == "cpu" else 256), lr or (1e-2 if is_tiny else 1e-4)
        kernels = default_plan(where) if kernels is None else kernels
        dtype = dtype or ("bf16" if choose_dtype(None, where) == torch.bfloat16 else "fp32")
        weights = partial(open_weights, source, str(where), dtype, is_tiny, "full")

        ours = trainable(weights(), kernels)
        losses = partial(take_steps, tokens_of(text, ours, length), batch, length, lr, seed)
        settings: dict[str, Any] = {"model": model, "kernels": kernels, "data": sha256(text.encode()).hexdigest()[:12]}
        settings |= {"batch": batch, "length": length, "lr": lr, "seed": seed, "dtype": dtype_name(ours.weights.dtype)}
        run = resume(out, settings, ours) if out else Training(settings)
        if run.losses and is_first_process():
            warn(f"resuming after step {len(run.losses)}. To try edited kernels from the start, give a new --out.")
        on_load(ours)

        if kernels != "torch" and len(run.torch_losses) < min(steps, compare):
            run.torch_losses = []
            for step, loss, _ in losses(trainable(weights(), "torch"), range(1, min(steps, compare) + 1)):
                run.torch_losses.append(loss)
                on_step("torch", step, loss)

        out, saved_at = out if is_first_process() else None, time.monotonic()
        for step, loss, ms in losses(ours, range(len(run.losses) + 1, steps + 1)):
            run.losses.append(loss)
            run.step_ms.append(ms)
            if out and (step == steps or time.monotonic() - saved_at >= save_every):
                save_state(out, run, ours)
                saved_at = time.monotonic()
            on_step(kernels, step, loss)
        if out:
            save_model(out, ours)
    return run


def take_steps(
    tokens: Tensor, batch: int, length: int, lr: float, seed: int, model: TrainedModel, steps: range
) -> Iterator[tuple[int, float, float]]:
    """Yield each step's number, its loss and its time in ms."""
    rank, size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    learn = learner(model, lr)

    def take(step: int) -> float:
        # A batch depends only on the seed and the step. So a resumed run sees the same text, in any process.
        starts = Random(f"{seed} {step}").choices(range(len(tokens) - length), k=batch)[rank::size]
        loss = learn(torch.stack([tokens[start : start + length + 1] for start in starts]), step)
        if size > 1:
            dist.all_reduce(loss)
        return float(loss.item() / size)

    for step in steps:
        try:
            timing, loss = time_runs(partial(take, step), tokens.device)
        except Exception as error:  # a kernel's wrong result, such as a wrong shape, raises an error far from its cause
            if not model.plan.folders or isinstance(error, UserError) or out_of_memory(error):
                raise
            raise KernelError(f"step {step} failed: {first_line(error)}; run `hw check` on your kernels") from error
        if not isfinite(loss):
            raise UserError(f"the loss is {loss} at step {step}; {IF_NOT_FINITE}")
        yield step, loss, timing.ms


def learner(model: TrainedModel, lr: float) -> Callable[[Tensor, int], Tensor]:
    """A function that takes one step on a batch, and returns the loss.

    On one GPU, the forward and backward passes are a CUDA graph, because Python launches their kernels more slowly
    than the GPU runs them. The update is not in the graph, because a graph would always use the same step number.
    """
    forward = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    passes = Replays[tuple[Tensor, list[Tensor]]](model)
    passes.enabled &= forward is model

    def learn(windows: Tensor, step: int) -> Tensor:
        loss, gradients = passes(lambda windows: model.gradients(forward(windows)), windows)
        model.update(gradients, step, lr)
        return loss

    return learn


def read_text(data: Path) -> str:
    try:
        return data.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is not text in UTF-8; save it again with that encoding")
        raise UserError(f"cannot read {data}: {reason}") from error


def tokens_of(text: str, model: TrainedModel, length: int) -> Tensor:
    if length > model.decoder.context:
        raise UsageError(f"--length is {length}, but the model's context has only {model.decoder.context} tokens")
    encode = partial(model.weights.checkpoint.tokenizer.encode, add_special_tokens=False, verbose=False)
    pieces = (encode(text[start : start + PIECE]) for start in range(0, len(text) or 1, PIECE))
    ids = torch.cat([torch.tensor(piece, dtype=torch.int64) for piece in pieces])
    if len(ids) <= length:
        raise UserError(f"the text has {len(ids)} tokens, and --length {length} needs at least {length + 1}")
    if ids.max() >= len(model.decoder.table):
        raise UserError(f"the tokenizer gives the token {ids.max()}, which is not in the model's vocabulary")
    return ids.to(model.weights.device)


def is_first_process() -> bool:
    """Under torchrun, only this process prints and saves."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def processes(device: str | None, batch: int) -> Iterator[torch.device]:
    """Choose this process's device. Under torchrun, also join the other processes."""
    where = choose_device(device)
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield where
        return
    if batch % (size := int(os.environ["WORLD_SIZE"])):
        raise UsageError(f"{size} processes cannot share a --batch of {batch} equally")
    if where.type == "cuda":
        where = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
    dist.init_process_group("nccl" if where.type == "cuda" else "gloo")
    try:
        yield where
    finally:
        dist.destroy_process_group()
