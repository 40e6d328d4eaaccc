"""Measure training on a GPU, with random weights: `python scripts/record_training.py results/h100 [--compiled]`.

SmolLM2-360M takes steps of 8 × 2,048 tokens in bf16, on `tuned` and on transformers. Then attention's backward pass is
timed beside each backend of SDPA. With --compiled, transformers also runs under `torch.compile`, which takes minutes.
"""

import gc
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from hw_course.bench.peers import their_model
from hw_course.cases.judge import bound
from hw_course.harness.machine import describe_machine
from hw_course.harness.timing import Timing, time_runs
from hw_course.train.model import trainable
from hw_course.train.run import learner
from hw_kernels.errors import first_line
from hw_llm_decode.loading import open_weights
from hw_llm_decode.published import SMOLLM2
from hw_llm_decode.weights import Weights
from record_track import save

CONFIG = SMOLLM2 | {
    "hidden_size": 960, "intermediate_size": 2560, "num_hidden_layers": 32,
    "num_attention_heads": 15, "num_key_value_heads": 5,
}  # fmt: skip
BATCH, LENGTH, LR = 8, 2048, 1e-4
WARM_UPS, REPEATS, CALLS = 2, 5, 20
DEVICE = "cuda"
Row = dict[str, Any]


def our_step(weights: Weights, windows: Tensor) -> Callable[[], float]:
    model, numbers = trainable(weights, "tuned"), count(1)
    model.decoder.table.detach().mul_(0.02)  # the table is the head too, and large logits would make most of p zero
    learn = learner(model, LR)
    return lambda: learn(windows, next(numbers)).item()


def their_step(weights: Weights, windows: Tensor, compiled: bool = False) -> Callable[[], float]:
    """Their weights and their optimiser's state are all in bf16, which needs less memory than our fp32 state."""
    model = their_model(weights).train()
    model.set_attn_implementation("sdpa")
    optimiser = torch.optim.AdamW(model.parameters(), LR, fused=True)
    forward, ids = torch.compile(model) if compiled else model, windows[:, :-1].contiguous()

    def step() -> float:
        loss = forward(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.item()

    return step


def training(name: str, build: Callable[[Weights, Tensor], Callable[[], float]], folder: str) -> Row:
    """The two sides have different random weights, so their losses differ. Each side's losses must fall.

    A replayed graph allocates nothing, so the peak includes the warm-up, in which the graph is recorded.
    """
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    windows = torch.randint(CONFIG["vocab_size"], (BATCH, LENGTH + 1), device=DEVICE)
    step, losses = build(open_weights(folder, DEVICE, "bf16", random=True), windows), list[float]()
    time_runs(lambda: losses.append(step()), windows.device, WARM_UPS)
    timing, _ = time_runs(lambda: losses.append(step()), windows.device, REPEATS)
    speed = {"step_ms": timing.ms, "spread_ms": timing.spread_ms, "tokens_per_s": 1e3 * BATCH * LENGTH / timing.ms}
    memory = {"peak_bytes": torch.cuda.max_memory_allocated(), "reserved_bytes": torch.cuda.max_memory_reserved()}
    return {"name": name, **speed, **memory, "losses": losses}


def attention_rows() -> Iterator[Row]:
    """Each row has the time of one backward pass. An SDPA row also has our gradients' distance from its own."""
    heads, kv_heads = CONFIG["num_attention_heads"], CONFIG["num_key_value_heads"]
    D = CONFIG["hidden_size"] // heads
    shapes = ((BATCH, LENGTH, each, D) for each in (heads, heads, kv_heads, kv_heads))
    dout, q, k, v = (torch.randn(shape, dtype=torch.bfloat16, device=DEVICE) for shape in shapes)

    def timed(backward: Callable[[], Any]) -> tuple[float, Any]:
        timing, results = time_runs(lambda: [backward() for _ in range(CALLS)][-1], q.device, WARM_UPS + REPEATS)
        return Timing(timing.runs_ms[WARM_UPS:]).us / CALLS, results

    saved = bound("attention_with_lse", "tuned")(q, k, v, D**-0.5, True)
    us, ours = timed(partial(bound("attention_backward", "tuned"), dout, q, k, v, *saved, D**-0.5, True))
    yield {"name": "tuned", "time_us": us}
    inputs = [x.detach().requires_grad_() for x in (q, k, v)]
    for backend in SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION:
        operands = [x.transpose(1, 2) for x in inputs]
        if backend == SDPBackend.EFFICIENT_ATTENTION:  # it has no grouped heads
            operands[1:] = (x.repeat_interleave(heads // kv_heads, dim=1) for x in operands[1:])
        try:
            with sdpa_kernel(backend):
                out = F.scaled_dot_product_attention(*operands, is_causal=True, enable_gqa=True).transpose(1, 2)
        except RuntimeError as error:
            yield {"name": backend.name, "error": first_line(error)}
            continue
        us, theirs = timed(partial(torch.autograd.grad, out, inputs, dout, retain_graph=True))
        gaps = ((a.float() - b).norm() / b.float().norm() for a, b in zip(ours, theirs, strict=True))
        yield {"name": backend.name, "time_us": us, "relative_difference": max(map(float, gaps))}


def record(folder: Path, compiled: bool) -> None:
    """The file is written again after each row, so a run that is cut short keeps its rows."""
    machine = describe_machine(torch.device(DEVICE), torch.bfloat16)
    document: Row = {"machine": machine, "batch": BATCH, "length": LENGTH, "rows": [], "attention_backward": []}
    sides = {"tuned": our_step, "transformers eager": their_step}
    sides |= {"transformers compiled": partial(their_step, compiled=True)} if compiled else {}
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as model:
        Path(model, "config.json").write_text(json.dumps(CONFIG))
        steps = (training(name, build, model) for name, build in sides.items())
        for key, rows in ("attention_backward", attention_rows()), ("rows", steps):
            for row in rows:
                print(row, flush=True)
                document[key].append(row)
                save(folder / "training.json", document)


if __name__ == "__main__":
    record(Path(sys.argv[1]), compiled="--compiled" in sys.argv[2:])
