"""The tables of the server's speed."""

from tables import ms, result, table

MODELS = ("granite", "deepseek-v2-lite")
SHOWN = (16, 128, 512, 600, 1024, 2048, 2064, 4096)


def served_requests() -> str:
    ours, theirs = result("serve-granite")["rows"]
    rates = ("tokens_per_s", "fixed_batch_tokens_per_s", "floor_tokens_per_s")
    line = ("Granite", *(f"{ours[key]:,.0f}" for key in rates), f"{ours['idle_share']:.1%}")
    served = table(("tokens/s", "served", "in one fixed batch", "at the floor", "GPU idle"), [line])
    return "\n\n".join([served, *theirs["notes"]])


def first_tokens() -> str:
    lines = []
    for rows in zip(*(result(f"first-token-{name}")["rows"] for name in MODELS), strict=True):
        tokens, cached = rows[0]["tokens"], rows[0]["cached"]
        if tokens in SHOWN or cached:
            times = (ms(row[key]) if key in row else "" for row in rows for key in ("alone_ms", "served_ms"))
            lines.append((f"{tokens:,}, of which {cached:,} are cached" if cached else f"{tokens:,}", *times))
    return table(("prompt tokens", "Granite alone, ms", "served", "DeepSeek-V2-Lite alone, ms", "served"), lines)
