"""Options that several commands take."""

from typing import Annotated

from typer import Option

Model = Annotated[str | None, Option("--model", help="A hub id, a folder or a short name.", show_default=False)]
Kernels = Annotated[
    str | None,
    Option("--kernels", help="A plan, such as 'tuned,softmax=my_kernels'.", show_default="tuned; on a CPU, torch"),
]
Device = Annotated[str | None, Option("--device", help="cpu, cuda or cuda:N.", show_default="the GPU, if any")]
Dtype = Annotated[str | None, Option("--dtype", help="fp32, bf16 or fp16.", show_default="bf16; on a CPU, fp32")]
Language = Annotated[str | None, Option("--language", help="Such as 'en' or 'German'.", show_default="detected")]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
