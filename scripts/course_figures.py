"""The labs' figures, from results/; and the course map and the glossary, from the lessons."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from tables import ROOT, ms, result, svg, table

LESSONS = ROOT / "hw_course/lessons"
PARTS = ("first-steps", "first-kernels", "chapters", "workshops", "labs", "speed", "serving", "training")


def matmul_lab() -> str:
    rows = result("lab-matmul")["rows"]
    lines = (
        (row["name"], ms(row["time_us"] / 1e3), ms(row["tflop_per_s"]), f"{rows[-1]['time_us'] / row['time_us']:.1%}")
        for row in rows
    )
    return table(("rung", "ms", "TFLOP/s", "of cuBLAS's speed"), lines)


def fusion_lab() -> str:
    rows, bandwidth = result("lab-fusion")["rows"], result("lab-fusion")["machine"]["bytes_per_s"]
    lines = (
        (
            apart["name"].removesuffix(", apart"),
            *map(ms, (apart["time_us"], fused["time_us"], apart["time_us"] - fused["time_us"])),
            f"{1e6 * (apart['bytes_moved'] - fused['bytes_moved']) / bandwidth:.0f}",
        )
        for apart, fused in zip(rows[::2], rows[1::2], strict=True)
    )
    return table(("µs", "apart", "fused", "saved", "the bytes predict"), lines)


def launches_lab() -> str:
    lines = ((row["name"], ms(row["time_us"])) for row in result("lab-launches")["rows"])
    return table(("`rms_norm`", "µs a call"), lines)


def roofline() -> str:
    """Both axes are logarithmic. cuBLAS stands for what the tensor cores can do, so it is the flat part."""
    machine, (*rungs, cublas) = (result("lab-matmul")[key] for key in ("machine", "rows"))
    slope, roof = machine["bytes_per_s"] / 1e12, cublas["tflop_per_s"]

    def x(flops_per_byte: float) -> int:
        return round(70 + 150 * math.log10(flops_per_byte / 0.3))

    def y(tflop_per_s: float) -> int:
        return round(340 - 95 * math.log10(tflop_per_s))

    shapes = ['<text x="16" y="26" font-weight="bold">The matmul ladder on an H100, in TFLOP/s</text>']
    for tick in (1, 10, 100, 1000):
        shapes += [
            f'<path d="M70 {y(tick)}H680M{x(tick)} 45V350" stroke="#d8dee4"/>',
            f'<text x="62" y="{y(tick) + 4}" text-anchor="end">{tick}</text>',
            f'<text x="{x(tick)}" y="366" text-anchor="middle">{tick}</text>',
        ]
    shapes += [
        '<text x="375" y="388" text-anchor="middle">FLOPs for each byte that the programs load or store</text>',
        f'<path d="M{x(1 / slope)} {y(1)}L{x(roof / slope)} {y(roof)}H680" fill="none" stroke="#24292f"/>',
        f'<text x="{x(4)}" y="{y(2.4 * slope)}">memory\'s bandwidth</text>',
        f'<text x="676" y="{y(roof) + 18}" text-anchor="end">cuBLAS</text>',
    ]
    for rung in rungs:
        at, side = (x(rung["flops_per_byte"]), y(rung["tflop_per_s"])), 1 if rung["tflop_per_s"] < 50 else -1
        lift = {"persistent": 6, "larger tiles": -4}.get(rung["name"], 0)  # their dots nearly touch
        shapes += [
            f'<circle cx="{at[0]}" cy="{at[1]}" r="4" fill="#1f6feb"/>',
            f'<text x="{at[0] + 9 * side}" y="{at[1] + 4 - lift}" text-anchor="{"start" if side > 0 else "end"}" '
            f'fill="#1f6feb">{rung["name"]}</text>',
        ]
    return svg(shapes, 700, 400, font_size=13)


def lessons(*parts: str) -> list[Path]:
    return [lesson for part in parts or PARTS for lesson in sorted((LESSONS / part).glob("*.md"))]


def link_to(lesson: Path) -> str:
    title = lesson.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
    return f"[{title}]({lesson.relative_to(LESSONS).as_posix()})"


def sentences(lesson: Path) -> Iterator[str]:
    """Of its prose, with links as plain words."""
    prose = re.sub(r"(?ms)^```.*?^```$|<!--.*?-->", "", lesson.read_text(encoding="utf-8"))
    for paragraph in re.split(r"\n\n+|\n(?=- |\d\. )", re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", prose)):
        yield from re.split(r"(?<=[.?!]) (?=[A-Z`*])", " ".join(re.sub(r"^(- |\d\. )", "", paragraph).split()))


def readiness(part: str) -> str:
    def goal(lesson: Path) -> str:
        (line,) = (each for each in sentences(lesson) if each.startswith("Ready when you can "))
        return line.removeprefix("Ready when you can ").partition(" Next:")[0].removesuffix(".")

    return table(("lesson", "ready when you can…"), ((link_to(each), goal(each)) for each in lessons(part)), "---")


def glossary() -> str:
    defining = {lesson: [each for each in sentences(lesson) if "**" in each] for lesson in lessons()}
    return "\n\n".join(
        "\n".join([f"From {link_to(lesson)}:\n", *(f"- {sentence}" for sentence in own)])
        for lesson, own in defining.items()
        if own
    )
