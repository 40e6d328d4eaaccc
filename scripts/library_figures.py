"""The table of the backend `library`, alone and with one kernel swapped in."""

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
