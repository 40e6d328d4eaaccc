"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hw_kernels.edition import EDITION


def by_device(on_a_gpu: str, on_a_cpu: str) -> str:
    return on_a_gpu if on_a_gpu == on_a_cpu else f"{on_a_gpu}; on a CPU, {on_a_cpu}"


DEFAULT_PLAN = by_device(EDITION.gpu_plan, EDITION.cpu_plan)
DEFAULT_BASELINE = by_device(EDITION.gpu_baseline, "torch")

Model = Annotated[str | None, Option("--model", help="A hub id, a folder or a short name.", show_default=False)]
Kernels = Annotated[
    str | None,
    Option("--kernels", help="A plan, such as 'torch,softmax=my_kernels'.", show_default=DEFAULT_PLAN),
]
Device = Annotated[str | None, Option("--device", help="cpu, cuda or cuda:N.", show_default="the GPU, if any")]
Dtype = Annotated[str | None, Option("--dtype", help="fp32, bf16 or fp16.", show_default="bf16; on a CPU, fp32")]
Language = Annotated[str | None, Option("--language", help="Such as 'en' or 'German'.", show_default="detected")]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Course = Annotated[
    Path | None, Option("--course", help="The exercises and the points.", show_default="course.toml, if it is here")
]

# For the commands that look at one op.
CARDS = "h100, a100, rtx4090, rtx5090 or t4"
Folder = Annotated[str, Option("--kernels", help=", or ".join(["The folder that has it", *EDITION.answers]) + ".")]
Case = Annotated[str | None, Option("--case", help="The inputs, by name.", show_default="one at a model's size")]

# What a measured model works on.
Data = Annotated[
    Path | None,
    Option("--data", help="A folder of audio with transcripts, or a text file.", show_default="the samples"),
]
Limit = Annotated[int | None, Option("--limit", min=1, help="Use only the first clips, or windows of text.")]
Batch = Annotated[int, Option("--batch", min=1, help="Clips or prompts at a time.")]
RandomWeights = Annotated[bool, Option("--random-weights", help="Use a model's published shapes, with no download.")]
PromptTokens = Annotated[int | None, Option("--prompt-tokens", min=1, show_default="512; fewer on a CPU")]
Timeout = Annotated[
    float | None,
    Option(min=0.1, help="Stop a kernel after this many seconds without progress.", show_default="180; on a CPU, 60"),
]
Eager = Annotated[bool, Option("--eager", help="Launch every kernel from Python, with no CUDA graphs.")]

# Other ways to run a language model.
Weights = Annotated[
    str | None, Option("--weights", help="fp8 or int4, to quantise while loading, or full.", show_default="as stored")
]
Attention = Annotated[str | None, Option("--attention", help="latent: rewrite grouped attention for the MLA ops.")]
Sparse = Annotated[
    str | None, Option("--sparse", help="FIRST,RECENT: the keys that a prompt's token sees, as in 4,128.")
]
CachePages = Annotated[int | None, Option("--cache-pages", min=1, help="The most pages, of 64 tokens, in the cache.")]
