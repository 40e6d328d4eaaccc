"""The tables of the rivals: the backend `library`, and other engines."""

from tables import ms, result, table

WORKLOADS = (
    ("DeepSeek-V2-Lite, decode step", "library-deepseek-v2-lite", "step_ms"),
    ("Whisper large-v3, a 30 s clip", "library-whisper-large-v3", "total_ms"),
)


def rival() -> str:
    lines = []
    for title, name, key in WORKLOADS:
        alone, *swaps = result(name)["rows"]
        lines.append((f"{title}: `library`", f"**{ms(alone[key])}**", ""))
        lines += [(f"`{row['kernels']}`", ms(row[key]), f"{row[key] / alone[key] - 1:+.0%}") for row in swaps]
    return table(("plan", "ms", "change"), lines)


def beside_compiled() -> str:
    lines = []
    for title, name, key in WORKLOADS:
        found = {row["kernels"]: row[key] for row in result(name.replace("library-", "rivals-"))["rows"]}
        lines.append((title, ms(found["library"]), ms(found["transformers compiled"])))
    return table(("ms", "`library`", "compiled transformers"), lines)


def engines() -> str:
    lines = []
    for theirs in result("engines")["rows"]:
        ours = result(theirs["beside"])["rows"][0]
        time, engine = ours[theirs["key"]], f"{theirs['engine']}: {ms(theirs['ms'])}"
        lines.append((theirs["title"], f"**{ms(time)}**", ms(ours["floor_ms"]), engine, f"{theirs['ms'] / time:.1f}×"))
    return table(("ms", "tuned", "floor", "another engine", "speed-up"), lines)
