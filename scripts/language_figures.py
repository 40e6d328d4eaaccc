"""The tables of docs/languages.md, from results/."""

from typing import Any

from tables import ms, result, table


def ways(kind: str) -> dict[str, Any]:
    rows = result("lab-languages")["rows"]
    return {row["name"].removeprefix(f"{kind}, "): row for row in rows if row["name"].startswith(kind)}


def softmaxes() -> str:
    bandwidth = result("lab-languages")["machine"]["bytes_per_s"]
    lines = (
        (name, ms(row["time_us"]), f"{1e6 * row['bytes_moved'] / row['time_us'] / bandwidth:.0%}")
        for name, row in ways("softmax").items()
    )
    return table(("softmax", "µs", "of the copy bandwidth"), lines)


def rungs() -> str:
    rows = ways("matmul")
    lines = (
        (name, ms(row["time_us"] / 1e3), ms(row["tflop_per_s"]), f"{rows['cuBLAS']['time_us'] / row['time_us']:.1%}")
        for name, row in sorted(rows.items(), key=lambda each: -each[1]["time_us"])
    )
    return table(("rung", "ms", "TFLOP/s", "of cuBLAS's speed"), lines)


def attentions() -> str:
    rows = result("gluon-attention")["rows"]
    lines = (
        (
            "×".join(map(str, ours["shapes"][0])),
            ms(ours["tflop_per_s"]),
            *map(ms, (ours["time_us"], tuned["time_us"], ours["peer_us"])),
        )
        for ours, tuned in zip(rows[::2], rows[1::2], strict=True)
    )
    return table(("batch × tokens × heads × width", "Gluon, TFLOP/s", "Gluon, µs", "tuned, µs", "PyTorch, µs"), lines)
