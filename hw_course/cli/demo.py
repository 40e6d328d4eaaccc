"""hw demo"""

import os
from typing import Annotated

from typer import Option

from hw_course.cli import options

Repeatable = list[str] | None


def demo(
    kernels: Annotated[
        Repeatable, Option(metavar="DIR", help="A folder that plans may name; repeatable.", show_default="my_kernels")
    ] = None,
    asr_model: Annotated[
        Repeatable, Option(help="A speech model to offer; repeatable.", show_default="whisper-tiny")
    ] = None,
    llm_model: Annotated[
        Repeatable, Option(help="A language model to offer; repeatable.", show_default="smollm2, granite")
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="On localhost.", show_default="8501, if free")] = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
) -> None:
    """Transcribe, generate, swap kernels and see your progress, in a browser."""
    from hw_course.demo.options import read_options
    from hw_course.demo.serving import streamlit_command
    from hw_llm_decode.loading import choose_device, choose_dtype

    given = {"kernels": kernels, "asr-model": asr_model, "llm-model": llm_model, "device": [device], "dtype": [dtype]}
    arguments = [f"--{name}={value}" for name, values in given.items() for value in values or () if value]

    # A mistake in an option is told here, and not only once a browser has connected.
    read_options(arguments)
    choose_dtype(dtype, choose_device(device))
    command = streamlit_command(arguments, port)
    os.execv(command[0], command)
