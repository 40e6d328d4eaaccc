"""The tables of training on a GPU."""

from tables import ms, result, table


def training_steps() -> str:
    lines = (
        (
            row["name"],
            ms(row["step_ms"]),
            f"{row['tokens_per_s']:,.0f}",
            *(f"{row[key] / 1e9:.1f}" for key in ("peak_bytes", "reserved_bytes")),
        )
        for row in result("training")["rows"]
    )
    return table(("", "step, ms", "tokens/s", "peak in tensors, GB", "peak reserved, GB"), lines)


def attention_backward() -> str:
    return table(("", "µs"), ((row["name"], ms(row["time_us"])) for row in result("training")["attention_backward"]))
