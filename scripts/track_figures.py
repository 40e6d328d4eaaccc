"""The speed track's tables and its chart, from results/."""

import re
from collections.abc import Iterator
from typing import Any

from course_figures import LESSONS
from rungs import TRACK
from tables import ms, result, svg, table

WORKLOADS = (
    ("DeepSeek-V2-Lite, a decode step", "deepseek-v2-lite", "step_ms"),
    ("Whisper large-v3, a 30 s clip", "whisper-large-v3", "total_ms"),
)
COUNTERS = {
    "gpu__time_duration": "time, µs",
    "launch__waves_per_multiprocessor": "waves",
    "sm__warps_active": "occupancy, %",
    "launch__registers_per_thread": "registers of a thread",
    "dram__bytes_read": "read from memory, MB",
    "dram__throughput": "memory busy, %",
    "lts__t_bytes": "moved through the L2 cache, MB",
    "sm__pipe_tensor_cycles_active": "tensor cores busy, %",
}


def ladder_of(model: str, key: str) -> dict[str, tuple[float, float]]:
    """Each rung's predicted and measured time."""
    predicted = {row["kernels"]: row[key] for row in result("track-predicted-rungs")["rows"] if row["model"] == model}
    return {row["kernels"]: (predicted[row["kernels"]], row[key]) for row in result(f"track-{model}")["rows"]}


def label(rung: str) -> str:
    return rung if rung in ("example", "tuned") else f"+ {rung}"


def track_rungs() -> str:
    ladders = [ladder_of(model, key) for _, model, key in WORKLOADS]
    lines = [(f"`{label(rung)}`", *(ms(time) for each in ladders for time in each[rung])) for rung in ladders[0]]
    gaps = (
        f"{ours / theirs:.2f}×"
        for each in ladders
        for ours, theirs in zip(each[TRACK[-1].name], each["tuned"], strict=True)
    )
    heading = ("ms on an H100", "DeepSeek's step, predicted", "measured", "Whisper's clip, predicted", "measured")
    return table(heading, [*lines, ("the whole track against `tuned`", *gaps)])


def track_chart() -> str:
    """For each model and rung, a bar for the measured time; and a thinner one for the predicted time."""
    left, panel, width, pitch = 140, 290, 235, 34
    shapes = [
        '<text x="16" y="26" font-weight="bold">The speed track on an H100, in ms</text>',
        '<text x="430" y="26" fill="#1f6feb">■ measured</text>',
        '<text x="530" y="26" fill="#6e7781">■ predicted</text>',
    ]
    for column, (title, model, key) in enumerate(WORKLOADS):
        ladder, x = ladder_of(model, key), left + column * panel
        scale = width / max(map(max, ladder.values()))
        shapes.append(f'<text x="{x}" y="54">{title}</text>')
        for number, (rung, (predicted, measured)) in enumerate(ladder.items()):
            top = 64 + pitch * number
            if column == 0:
                shapes.append(f'<text x="{left - 10}" y="{top + 16}" text-anchor="end">{label(rung)}</text>')
            for time, y, height, colour in ((measured, top, 15, "#1f6feb"), (predicted, top + 17, 9, "#6e7781")):
                shapes.append(f'<rect x="{x}" y="{y}" width="{time * scale:.1f}" height="{height}" fill="{colour}"/>')
                place = f'x="{x + time * scale + 5:.1f}" y="{y + height / 2 + 4}" fill="{colour}"'
                shapes.append(f"<text {place}>{ms(time)}</text>")
    return svg(shapes, 720, 70 + pitch * len(ladder))


def targets_of(name: str) -> str:
    """One exercise's targets, beside the kernel that it starts from and its worked answer."""

    def row_of(file: str, op: str) -> Any:
        return next(row for row in result(file)["rows"] if (row["exercise"], row["op"]) == (name, op))

    def lines() -> Iterator[tuple[str, ...]]:
        for target in next(exercise for exercise in TRACK if exercise.name == name).targets:
            predicted, measured = row_of("track-predicted-targets", target.op), row_of("track-targets", target.op)
            times = (ms(row[f"{when}_us"]) for when in ("start", "answer") for row in (predicted, measured))
            counts = {"launches": target.launches, "ordinary launches": target.ordinary_launches}
            limits = [f"{target.us:g}", *(f"{what}: {most}" for what, most in counts.items() if most is not None)]
            yield f"`{target.op}`, '{target.case}'", *times, "; ".join(limits)

    return table(("µs on an H100", "start, predicted", "measured", "answer, predicted", "measured", "target"), lines())


def nsight() -> str:
    output = (LESSONS / "speed/nsight.txt").read_text(encoding="utf-8")
    lines = ((title, *re.findall(rf"(?m)^ +{counter}\b.* (\S+)$", output)) for counter, title in COUNTERS.items())
    return table(
        ("counter", "1 row, `example`", "1 row, `track`", "1,500 rows, `example`", "1,500 rows, `track`"), lines
    )
