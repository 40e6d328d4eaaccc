"""Run the benchmarks behind the docs' figures: `python scripts/record.py FOLDER [NAME...]`.

With no names, the folder's own name says which: results/h100, results/cpu or hw_course/compare/recorded.
"whisper-tiny" needs a folder of LibriSpeech clips, named by $SPEECH; $WHISPER may name other weights for it.
"""

import gc
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import torch

from hw_course.cli import run

PEERS = ["--against", "transformers"]
SERVED = "granite", "deepseek-v2-lite"
UNFUSED = "tuned,norm_linear=torch,cached_attention=torch,grouped_linear_swiglu=torch"  # and so the fusions around them
SHOWN_OPS = (
    "gelu", "swiglu", "embedding", "argmax", "rms_norm", "layer_norm", "linear", "transpose", "gemm_nt", "rope",
    "softmax", "cache_append", "decode_attention", "mla_decode", "sparse_mla_prefill", "route", "moe_expand",
    "masked_grouped_linear", "moe_reduce", "cast_per_block", "cast_per_token", "cast_per_channel", "cast_back",
    "fp8_linear", "fp8_grouped_linear", "attention", "swiglu_cast",
)  # fmt: skip


def random(model: str, *options: object, kernels: str = "tuned") -> list[object]:
    return ["--model", model, "--random-weights", "--kernels", kernels, *options]


def over_library(model: str, *swaps: str) -> list[object]:
    """`library` alone, and then with each swap."""
    return random(model, *(word for swap in swaps for word in ("--kernels", f"library,{swap}")), kernels="library")


WHISPER = "--model", os.environ.get("WHISPER", "whisper-tiny")
BENCHMARKS = {
    "deepseek-v2-lite": random("deepseek-v2-lite"),
    **{
        f"context-{n}": random("deepseek-v2-lite", "--prompt-tokens", n, "--new-tokens", 16) for n in (512, 5120, 32768)
    },
    "batch-32": random("deepseek-v2-lite", "--batch", 32),
    **{f"batch-{n}": random("deepseek-v2-lite", "--batch", n, "--new-tokens", 16) for n in (2, 8, 128)},
    "deepseek-v2-lite-fp8": random("deepseek-v2-lite", "--weights", "fp8"),
    "deepseek-v2-lite-int4": random("deepseek-v2-lite", "--weights", "int4"),
    "granite": random("granite"),
    **{f"granite-batch-{n}": random("granite", "--batch", n) for n in (2, 8)},
    "ladder-eager": random("granite", "--eager", "--portable", "--new-tokens", 16, kernels=UNFUSED),
    "ladder-graph": random("granite", "--portable", kernels=UNFUSED),
    "ladder-fusion": random("granite", "--portable"),
    "glm-asr-nano": random("glm-asr-nano", *PEERS),
    "whisper-large-v3": random("whisper-large-v3"),
    "whisper-large-v3-batch-32": random("whisper-large-v3", "--batch", 32),
    "whisper-tiny": [
        *(*WHISPER, "--data", os.environ.get("SPEECH", "speech")),
        *("--language", "en", "--kernels", "tuned", *PEERS),
    ],
    # The rivals take minutes, and do not change with our kernels. So they have files of their own.
    **{f"rivals-{name}": random(name, *PEERS, kernels="library") for name in ("deepseek-v2-lite", "whisper-large-v3")},
    "library-deepseek-v2-lite": over_library(
        "deepseek-v2-lite", "rms_norm=example", "mla_decode=tuned", "rope=example"
    ),
    "library-whisper-large-v3": over_library(
        "whisper-large-v3", "layer_norm=example", "decode_attention=tuned", "linear=tuned"
    ),
    "ops": ["ops", *(word for op in SHOWN_OPS for word in ("--op", op))],
    "gluon-attention": ["ops", "--kernels", "gluon", "--kernels", "tuned", "--op", "attention"],
}
GRANITE_ON_A_CPU = {
    "full": [],
    "fp8": ["--weights", "fp8"],
    "int4": ["--weights", "int4"],
    "latent": ["--attention", "latent"],
    **{
        f"sparse-{first}-{recent}": ["--attention", "latent", "--sparse", f"{first},{recent}"]
        for first, recent in ((4, 512), (4, 128), (4, 32), (0, 128))
    },
}
PERPLEXITY = "bench", "llm", "--kernels", "torch", "--device", "cpu", "--prompt-tokens", 2, "--new-tokens", 1
GROUPS: dict[str, dict[str, list[object]]] = {
    "h100": {name: ["bench", "--repeats", 3, *options] for name, options in BENCHMARKS.items()}
    | {f"serve-{name}": ["bench", "serve", *random(name)] for name in SERVED}
    | {f"rivals-serve-{name}": ["bench", "serve", *random(name, *PEERS)] for name in SERVED}
    | {f"lab-{name}": ["lab", name] for name in ("matmul", "fusion", "launches", "languages")},
    "cpu": {f"granite-{name}": [*PERPLEXITY, *options] for name, options in GRANITE_ON_A_CPU.items()},
    "recorded": {f"whisper-tiny-by-{by}": ["compare", "example", "--by", by, *WHISPER] for by in ("op", "layer")},
}
RUNS = {name: command for group in GROUPS.values() for name, command in group.items()}

if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    for name in names or GROUPS[Path(folder).name]:
        with Path(folder, f"{name}.json").open("w") as file, redirect_stdout(file):
            code = run([*map(str, RUNS[name]), "--json"])
        print(f"{name}: exit code {code}", file=sys.stderr)
        gc.collect()
        torch.cuda.empty_cache()
