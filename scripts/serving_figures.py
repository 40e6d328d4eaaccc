"""The table of the time to the first token."""

from tables import ms, result, table

MODELS = ("granite", "deepseek-v2-lite")
SHOWN = (16, 128, 512, 600, 1024, 2048, 4096)


def first_tokens() -> str:
    lines = []
    for rows in zip(*(result(f"first-token-{name}")["rows"] for name in MODELS), strict=True):
        tokens, cached = rows[0]["tokens"], rows[0]["cached"]
        if tokens in SHOWN or tokens == 2080:
            times = (ms(row[key]) if key in row else "" for row in rows for key in ("alone_ms", "served_ms"))
            lines.append((f"{tokens:,}, of which {cached:,} are cached" if cached else f"{tokens:,}", *times))
    return table(("prompt tokens", "Granite alone, ms", "served", "DeepSeek-V2-Lite alone, ms", "served"), lines)
