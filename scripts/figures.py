"""Fill the tables of the README, the docs and the lessons, and draw their charts, from results/."""

import ast
import re
from functools import partial
from typing import Any

from class_figures import autograder, class_sizes
from course_figures import LESSONS, PARTS, fusion_lab, glossary, launches_lab, matmul_lab, readiness, roofline
from language_figures import attentions, rungs, softmaxes
from library_figures import beside_compiled, engines, rival
from long_speech import long_speech
from prediction_figures import predictions, scatter_plot
from rungs import TRACK
from serving_figures import first_tokens, sampling, served_requests
from tables import ROOT, ms, result, svg, table
from track_figures import nsight, targets_of, track_chart, track_rungs
from training_figures import attention_backward, training_steps
from wrong_lines import wrong_lines

PAGES = (ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *LESSONS.rglob("*.md"))

WORKLOADS = (
    ("DeepSeek-V2-Lite, decode step", "deepseek-v2-lite", "step_ms", "floor_ms"),
    ("DeepSeek-V2-Lite, step at batch 32", "batch-32", "step_ms", "floor_ms"),
    ("DeepSeek-V2-Lite, first token", "deepseek-v2-lite", "first_token_ms", "first_token_floor_ms"),
    ("DeepSeek-V2-Lite in fp8, decode step", "deepseek-v2-lite-fp8", "step_ms", "floor_ms"),
    ("DeepSeek-V2-Lite in int4, decode step", "deepseek-v2-lite-int4", "step_ms", "floor_ms"),
    ("Granite 1b-a400m, decode step", "granite", "step_ms", "floor_ms"),
    ("GLM-ASR-Nano, a 30 s clip", "glm-asr-nano", "total_ms", "floor_ms"),
    ("Whisper large-v3, a 30 s clip", "whisper-large-v3", "total_ms", "floor_ms"),
    ("Whisper large-v3, 32 clips", "whisper-large-v3-batch-32", "total_ms", "floor_ms"),
    ("whisper-tiny, 38 real clips", "whisper-tiny", "total_ms", "floor_ms"),
)


def rows(name: str) -> dict[str, Any]:
    """A benchmark's rows by plan, with its rivals' rows if they have a file of their own."""
    files = [name, *(path.stem for path in ROOT.glob(f"results/h100/rivals-{name}.json"))]
    return {row["kernels"]: row for file in files for row in result(file)["rows"]}


def only_row(name: str) -> Any:
    return result(name)["rows"][0]


def machine() -> str:
    m = result("deepseek-v2-lite")["machine"]
    return (
        f"The card is an {m['device']}, with torch {m['torch']}, Triton {m['triton']} and transformers "
        f"{m['transformers']}.\nIt copies {m['bytes_per_s'] / 1e12:.2f} TB/s, and multiplies "
        f"{m['flops_per_s'] / 1e12:.0f} TFLOP/s in bf16."
    )


def headline() -> str:
    lines = []
    for title, name, key, floor in WORKLOADS:
        found = rows(name)
        peers = (found.get(f"transformers {mode}", {}).get(key) for mode in ("eager", "compiled"))
        lines.append((title, f"**{ms(found['tuned'][key])}**", ms(found["tuned"][floor]), *map(ms, peers)))
    return table(("ms", "tuned", "floor", "transformers", "compiled"), lines)


def wer() -> str:
    return table(
        ("kernels", "word error rate"), ((name, f"{row['wer']:.2%}") for name, row in rows("whisper-tiny").items())
    )


def fidelity() -> str:
    columns = ("transformers", "tuned, batch 1", "tuned, batch 3")
    lines = ((name, *(f"{errors[column]:.4f}" for column in columns)) for name, errors in result("fidelity").items())
    return table(("model", *columns), lines)


def perplexities() -> str:
    options = {
        "full": "none",
        "fp8": "`--weights fp8`",
        "int4": "`--weights int4`",
        "latent": "`--attention latent`",
        **{
            f"sparse-{keys.replace(',', '-')}": f"and `--sparse {keys}`" for keys in ("4,512", "4,128", "4,32", "0,128")
        },
    }
    found = {name: result(f"granite-{name}", "cpu")["rows"][0]["perplexity"] for name in options}
    lines = ((options[name], f"{value:,.2f}", f"{value / found['full'] - 1:+z,.1%}") for name, value in found.items())
    return table(("options", "perplexity", "change"), lines)


def ladder() -> str:
    rungs = {
        "one launch from Python for each op": "ladder-eager",
        "+ the step as one CUDA graph": "ladder-graph",
        "+ fusions": "ladder-fusion",
        "+ dependent launch": "granite",
    }
    lines = (
        (title, ms(row["step_ms"]), f"{row['floor_share']:.0%}")
        for title, name in rungs.items()
        for row in [only_row(name)]
    )
    return table(("Granite's step", "ms", "share of the floor"), lines)


def contexts() -> str:
    found = (only_row(f"context-{tokens}") for tokens in (512, 5120, 32768))
    keys = ("step_ms", "floor_ms", "first_token_ms", "first_token_floor_ms")
    lines = ((f"{row['prompt_tokens']:,}", *(ms(row[key]) for key in keys)) for row in found)
    return table(("prompt tokens", "step, ms", "floor", "first token, ms", "floor"), lines)


def batches() -> str:
    found = [rows("deepseek-v2-lite")["tuned"], *(only_row(f"batch-{size}") for size in (2, 8, 32, 128))]
    lines = (
        (
            str(row["batch"]),
            ms(row["step_ms"]),
            f"{row['tokens_per_s']:,.0f}",
            f"{1e3 * row['batch'] / row['floor_ms']:,.0f}",
        )
        for row in found
    )
    return table(("batch", "step, ms", "tokens/s", "tokens/s at the floor"), lines)


def granite_batches() -> str:
    found = map(only_row, ("granite", "granite-batch-2", "granite-batch-8"))
    lines = ((str(row["batch"]), ms(row["step_ms"]), ms(row["floor_ms"])) for row in found)
    return table(("Granite's batch", "step, ms", "floor"), lines)


def memory() -> str:
    deepseeks = (f"deepseek-v2-lite{form}" for form in ("", "-fp8", "-int4"))
    names = (*deepseeks, "granite", "glm-asr-nano", "whisper-large-v3")
    keys = ("weight_bytes", "cache_bytes", "peak_bytes")
    return table(
        ("GB, at batch 1", "weights", "cache", "peak"),
        ((name, *(f"{rows(name)['tuned'][key] / 1e9:.2f}" for key in keys)) for name in names),
    )


def start() -> str:
    seconds = only_row("context-512")["cold_first_token_ms"] / 1e3
    return f"In a new process with a warm Triton cache, the first token came {seconds:.1f} s after the weights."


def shapes_of(row: dict[str, Any]) -> str:
    shown = row["shapes"][:1]
    if row["op"].endswith(("linear", "gemm_nt")):  # the weight is the next tensor that is as deep
        shown.append(next(shape for shape in row["shapes"][1:] if shape[-1] == shown[0][-1]))
    return " by ".join("×".join(map(str, shape)) for shape in shown)


def ops() -> str:
    products = ("linear", "attention", "route")
    rows_only = ("gelu", "swiglu", "softmax", "rms_norm", "layer_norm", "rope", "embedding", "argmax", "cache_append")
    memory_bound = (*rows_only, "moe_expand", "moe_reduce", "decode_attention")
    lines = (
        (
            f"`{row['op']}` {shapes_of(row)}",
            ms(row["time_us"]),
            f"{row['floor_share']:.0%}",
            f"{row['peer_us'] / row['time_us']:.2f}×",
        )
        for row in result("ops")["rows"]
        if row["op"] in products or (row["op"] in memory_bound and row["case"].startswith("bench"))
    )
    return table(("op", "µs", "share of the roofline", "speed against PyTorch"), lines)


def production() -> str:
    movers = ("transpose", "cast_per_token", "cast_per_channel", "cast_per_block", "cast_back", "swiglu_cast")
    products = ("gemm_nt", "masked_grouped_linear", "fp8_linear", "fp8_grouped_linear", "sparse_mla_prefill")
    lines = (
        (
            f"`{row['op']}` {shapes_of(row)}{row['case'].removeprefix('bench').replace(' ', ', ', 1)}",
            ms(row["time_us"]),
            f"{row['gb_per_s']:,.0f}",
            f"{row['tflop_per_s']:,.0f}" if row["tflop_per_s"] else "",
            f"{row['floor_share']:.0%}",
        )
        for op in (*movers, "mla_decode", *products)
        for row in result("ops")["rows"]
        if row["op"] == op and row["case"].startswith("bench")
    )
    return table(("op", "µs", "GB/s", "TFLOP/s", "share of the roofline"), lines)


def chart() -> str:
    """For each workload, a bar for how near the floor it runs; and a thinner one for compiled transformers."""
    left, width, pitch = 250, 420, 40
    bottom = 50 + pitch * len(WORKLOADS)
    shapes = [
        '<text x="16" y="26" font-weight="bold">Share of the floor on an H100</text>',
        f'<text x="{left + 150}" y="26" fill="#1f6feb">■ tuned</text>',
        f'<text x="{left + 230}" y="26" fill="#6e7781">■ compiled transformers</text>',
        f'<path d="M{left + width} 40V{bottom}" stroke="#6e7781" stroke-dasharray="3"/>',
        f'<text x="{left + width}" y="{bottom + 16}" text-anchor="middle">the floor</text>',
    ]
    for number, (title, name, key, floor) in enumerate(WORKLOADS):
        found, top = rows(name), 48 + pitch * number
        shapes.append(f'<text x="{left - 10}" y="{top + 14}" text-anchor="end">{title}</text>')
        for kernels, y, height, colour in (
            ("tuned", top, 18, "#1f6feb"),
            ("transformers compiled", top + 21, 10, "#6e7781"),
        ):
            if kernels in found:
                share = found["tuned"][floor] / found[kernels][key]
                shapes.append(
                    f'<rect x="{left}" y="{y}" width="{share * width:.1f}" height="{height}" fill="{colour}"/>'
                )
                label = f'x="{left + share * width + 5:.1f}" y="{y + height / 2 + 4}" fill="{colour}"'
                shapes.append(f"<text {label}>{share:.0%}</text>")
    return svg(shapes, 720, bottom + 28)


TABLES = (machine, headline, wer, fidelity, perplexities, ladder, contexts, batches, memory, start, ops, production)
FIGURES = {figure.__name__: figure for figure in (*TABLES, matmul_lab, fusion_lab, launches_lab, glossary)}
FIGURES |= {
    figure.__name__: figure
    for figure in (softmaxes, rungs, attentions, class_sizes, rival, predictions, track_rungs, nsight, wrong_lines)
}
FIGURES |= {figure.__name__: figure for figure in (long_speech, autograder, granite_batches, beside_compiled, engines)}
FIGURES |= {figure.__name__: figure for figure in (first_tokens, served_requests, sampling)}
FIGURES |= {figure.__name__: figure for figure in (training_steps, attention_backward)}
FIGURES |= {exercise.name: partial(targets_of, exercise.name) for exercise in TRACK}
FIGURES |= {part: partial(readiness, part) for part in PARTS}
CHARTS = {
    ROOT / "docs/floor.svg": chart,
    ROOT / "docs/predictions.svg": scatter_plot,
    LESSONS / "labs/roofline.svg": roofline,
    LESSONS / "speed/rungs.svg": track_chart,
}


def quotation(found: re.Match[str]) -> str:
    """A top-level function or assignment from a file, without the marks around its solution."""
    source = (ROOT / found[2]).read_text(encoding="utf-8")
    (node,) = (
        node
        for node in ast.parse(source).body
        if found[3] in (getattr(node, "name", None), *map(ast.unparse, getattr(node, "targets", ())))
    )
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    code = "\n".join(source.splitlines()[first - 1 : node.end_lineno])
    code = re.sub(r" *(#|//) END SOLUTION\n?|SOLUTION: ", "", code).rstrip()
    return f"{found[1]}\n```python\n{code}\n```\n<!-- end -->"


def filled(page: str) -> str:
    def block(found: re.Match[str]) -> str:
        return f"<!-- figures: {found[1]} -->\n{FIGURES[found[1]]()}\n<!-- end -->"

    page = re.sub(r"(<!-- source: (\S+) (\w+) -->).*?<!-- end -->", quotation, page, flags=re.DOTALL)
    return re.sub(r"<!-- figures: ([\w-]+) -->.*?<!-- end -->", block, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in PAGES:
        if (page := filled(old := path.read_text(encoding="utf-8"))) != old:
            path.write_text(page, encoding="utf-8")
    for path, draw in CHARTS.items():
        path.write_text(draw(), encoding="utf-8")
