"""The tables of the server's speed, and of sampling."""

from tables import ms, result, table

MODELS = {"granite": "Granite", "deepseek-v2-lite": "DeepSeek-V2-Lite"}
SHOWN = (16, 128, 512, 600, 1024, 2048, 2064, 4096)


def served_requests() -> str:
    lines, notes = [], []
    for name, title in MODELS.items():
        ours, theirs = result(f"serve-{name}")["rows"][0], result(f"rivals-serve-{name}")["rows"][-1]
        rates = (f"{ours[key]:,.0f}" for key in ("tokens_per_s", "fixed_batch_tokens_per_s", "floor_tokens_per_s"))
        lines.append((title, *rates, f"{ours['idle_share']:.1%}"))
        notes += [f"- {title}: {note}" for note in theirs["notes"]]
    served = table(("tokens/s", "served", "in one fixed batch", "at the floor", "GPU idle"), lines)
    return "\n".join([served, "", *notes])


def first_tokens() -> str:
    lines = []
    for rows in zip(*(result(f"first-token-{name}")["rows"] for name in MODELS), strict=True):
        tokens, cached = rows[0]["tokens"], rows[0]["cached"]
        if tokens in SHOWN or cached:
            times = (ms(row[key]) if key in row else "" for row in rows for key in ("alone_ms", "served_ms"))
            lines.append((f"{tokens:,}, of which {cached:,} are cached" if cached else f"{tokens:,}", *times))
    return table(("prompt tokens", "Granite alone, ms", "served", "DeepSeek-V2-Lite alone, ms", "served"), lines)


def sampling() -> str:
    lines = []
    for name, title in MODELS.items():
        greedy, top_p = (result(f"sampling-{name}")[f"{kind}_step_ms"] for kind in ("greedy", "top_p"))
        lines.append((title, f"{greedy:.3f}", f"{top_p:.3f}", f"{top_p - greedy:.3f}"))
    return table(("a step, ms", "greedy", "top-p", "difference"), lines)
