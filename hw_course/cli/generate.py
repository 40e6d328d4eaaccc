"""hw generate"""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.output import Activity, complain, print_json_list, remark, remark_on_plan, working
from hw_course.cli.requests import Question, answered, questions_in
from hw_kernels.errors import UsageError, UserError

if TYPE_CHECKING:
    from hw_llm_decode.serving.server import Server


def generate(
    prompts: Annotated[list[str] | None, Argument(help="One prompt is streamed; several are served together.")] = None,
    file: Annotated[Path | None, Option("--from", help="A prompt on each line, or JSON Lines.")] = None,
    model: options.Model = None,
    kernels: options.Kernels = None,
    max_new_tokens: Annotated[int, Option(min=1, help="The most tokens in an answer.")] = 128,
    raw: Annotated[bool, Option("--raw", help="Skip the chat template, and continue the prompt as it is.")] = False,
    temperature: Annotated[float, Option(help="0 always takes the likeliest token.")] = 0.0,
    top_p: Annotated[float, Option(help="Draw only from the likeliest tokens that add up to this.")] = 1.0,
    seed: Annotated[int, Option(help="The same seed gives the same answer.")] = 0,
    max_batch: Annotated[
        int | None, Option(min=1, help="Requests at a time.", show_default="128; on a CPU, 16")
    ] = None,
    speculate: Annotated[str | None, Option(help="Drafts from `lookup` in the prompt, or a smaller model.")] = None,
    weights: options.Weights = None,
    attention: options.Attention = None,
    sparse: options.Sparse = None,
    cache_pages: options.CachePages = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> int:
    """Answer prompts with a language model."""
    if bool(prompts) == bool(file):
        raise UsageError("give either some prompts, or a file of prompts with --from")
    given = [Question(prompt, max_new_tokens) for prompt in prompts or ()]
    questions = questions_in(file, max_new_tokens) if file else given

    from hw_llm_decode.generate import DEFAULT_MODEL, load_language_model
    from hw_llm_decode.sampling import Sampling
    from hw_llm_decode.serving.server import Server
    from hw_llm_decode.variant import Variant

    variant, sampling = Variant.parse(attention, sparse, cache_pages), Sampling(temperature, top_p, seed)
    out = sys.stdout  # `working` sends what kernels print to standard error
    with working() as activity:
        activity.stage("Loading the model")
        writer = load_language_model(model or DEFAULT_MODEL, kernels, device, dtype, weights=weights, variant=variant)
        remark_on_plan(writer, activity)
        for note in writer.decoder.notes:
            remark(note)
        drafts: Any = speculate
        if speculate and speculate != "lookup":
            drafts = load_language_model(speculate, device=device, dtype=dtype)
        server = Server(writer, max_batch, sampling, drafts)
        is_served = len(given) != 1 or as_json or writer.eager_because or speculate or writer.plan.policies
        for note in server.notes if is_served else ():
            remark(note)
        if len(given) != 1 or as_json:
            activity.stage("Generating")
            rows = answered(server, questions, raw, partial(show_progress, server, activity))
            return print_rows(rows if len(given) != 1 else [only_row(rows)], as_json, activity, out)

        if not is_served:  # this launches each step before the last token is known
            pieces = writer.stream(given[0].prompt, max_new_tokens, sampling, raw)
        else:
            pieces = server.stream(request := server.add(given[0].prompt, max_new_tokens, raw))
            while not (request.token_ids or request.finish):
                server.step()
                show_progress(server, activity)
    print_pieces(pieces)
    return 0


def show_progress(server: "Server", activity: Activity) -> None:
    activity.tick()
    for seat, request in server.scheduler.running.items():
        read, is_long = server.session.lengths[seat], request.prompt_length > 2 * server.scheduler.chunk
        if is_long and read < request.prompt_length:
            activity.at(f"{read:,} of a prompt's {request.prompt_length:,} tokens are read")


def only_row(rows: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """When there is one prompt, its failure is the command's failure."""
    (row,) = rows
    if "error" in row:
        raise UserError(row["error"])
    return row


def print_rows(rows: Iterable[dict[str, Any]], as_json: bool, activity: Activity, out: TextIO) -> int:
    failures = 0

    def noting_failures() -> Iterator[dict[str, Any]]:
        nonlocal failures
        for row in rows:
            with activity.paused():
                if "error" in row:
                    failures += 1
                    complain(row["error"])
                yield row

    if as_json:
        print_json_list(noting_failures(), out)
    else:
        for number, row in enumerate(each for each in noting_failures() if "text" in each):
            print("\n" if number else "", f"> {row['prompt']}\n{row['text']}", sep="", file=out, flush=True)
    return 1 if failures else 0


def print_pieces(pieces: Iterable[str]) -> None:
    from hw_course.harness.timing import Clock

    clock = Clock()
    for piece in pieces:
        print(piece, end="", flush=True)
        clock.mark()
    print(flush=True)
    if (tokens := len(clock.marks) - 1) > 2:  # the first step compiles, and so is left out
        remark(f"{tokens} tokens, {1e3 * (tokens - 2) / clock.ms_between(2, tokens):.1f} a second")
