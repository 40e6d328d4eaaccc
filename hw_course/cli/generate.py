"""hw generate"""

from typing import Annotated

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.output import print_json, remark, remark_on_plan, working


def generate(
    prompts: Annotated[list[str], Argument(help="One prompt is streamed; several are answered as one batch.")],
    model: options.Model = None,
    kernels: options.Kernels = None,
    max_new_tokens: Annotated[int, Option(min=1, help="The most tokens in an answer.")] = 128,
    raw: Annotated[bool, Option("--raw", help="Skip the chat template, and continue the prompt as it is.")] = False,
    temperature: Annotated[float, Option(help="0 always takes the likeliest token.")] = 0.0,
    top_p: Annotated[float, Option(help="Draw only from the likeliest tokens that add up to this.")] = 1.0,
    seed: Annotated[int, Option(help="The same seed gives the same answer.")] = 0,
    weights: options.Weights = None,
    attention: options.Attention = None,
    sparse: options.Sparse = None,
    cache_pages: options.CachePages = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Answer prompts with a language model."""
    from hw_course.harness.timing import Clock
    from hw_llm_decode.generate import DEFAULT_MODEL, load_language_model
    from hw_llm_decode.sampling import Sampling
    from hw_llm_decode.variant import Variant

    variant = Variant.parse(attention, sparse, cache_pages)
    sampling, streamed = Sampling(temperature, top_p, seed), len(prompts) == 1 and not as_json
    with working() as activity:
        activity.stage("Loading the model")
        writer = load_language_model(model or DEFAULT_MODEL, kernels, device, dtype, weights=weights, variant=variant)
        remark_on_plan(writer, activity)
        for note in writer.decoder.notes:
            remark(note)
        if not streamed:
            activity.stage("Generating")
            answers = writer.generate(prompts, max_new_tokens, sampling, raw, activity.tick)

    if streamed:
        clock = Clock()
        for piece in writer.stream(prompts[0], max_new_tokens, sampling, raw):
            print(piece, end="", flush=True)
            clock.mark()
        print(flush=True)
        if (tokens := len(clock.marks) - 1) > 2:  # the first step compiles, and so is left out
            remark(f"{tokens} tokens, {1e3 * (tokens - 2) / clock.ms_between(2, tokens):.1f} a second")
    elif as_json:
        print_json([vars(answer) for answer in answers])
    else:
        print("\n\n".join(f"> {answer.prompt}\n{answer.text}" for answer in answers))
