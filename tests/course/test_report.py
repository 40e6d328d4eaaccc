"""A comparison as a table, as charts, as a page and as a spreadsheet."""

import csv
import io
import math
import re
from html.parser import HTMLParser
from random import Random

import pytest
from rich.console import Console

from hw_course.compare import heat_map as charts
from hw_course.compare.columns import comparison_document
from hw_course.compare.page import report_html
from hw_course.compare.result import Advice, Cell, Comparison, Trial
from hw_course.compare.roofline import roofline, roofline_points
from hw_course.reports.spreadsheet import as_csv
from hw_course.reports.terminal import show
from hw_course.reports.units import duration
from hw_kernels.errors import UsageError

MACHINE = {"device": "NVIDIA H100", "torch": "2.11", "triton": "3.6", "bytes_per_s": 3e12, "flops_per_s": 7e14}
FLOPS_PER_BYTE = {"layer_norm": 0, "linear": 150, "attention": 600, "linear_gelu": 200, "gelu": 0, "cache_append": 0}


def timed(layers: int = 4, folder: str = "my_kernels") -> Comparison:
    """`linear` is slow, `gelu` undoes a fusion, and `layer_norm` is wrong in decoder.1."""
    blocks = [f"{side}.{layer}" for side in ("encoder", "decoder") for layer in range(layers)]
    scopes, random = ["encoder.stem", *blocks, "decoder.head"], Random(0)
    cells = []
    for scope in scopes:
        for op, intensity in FLOPS_PER_BYTE.items():
            if scope in blocks or op == "linear":
                flops = 6e6 * intensity / (1 if scope.startswith("encoder") else 150)
                ms, swapped = random.uniform(0.01, 0.02), op in ("linear", "gelu", "layer_norm")
                cell = Cell(scope, op, folder if swapped else "tuned", swapped, 1, 1, flops, 6e6)
                cell.kernel_ms, cell.floor_ms = ms * (3 if op == "linear" else 1), 0.002
                if swapped:
                    cell.baseline_kernel_ms = ms * random.uniform(0.9, 1.2)
                    cell.error, cell.error_limit = 0.05 if (scope, op) == ("decoder.1", "layer_norm") else 0.002, 0.012
                cells.append(cell)

    def trial(name: str, own: float, fusions: float = 0) -> Trial:
        row = Trial(name, f"tuned,{name}={folder}", total_ms=12 + own + fusions, spread_ms=0.04, noise_ms=0.05)
        row.change_ms, row.own_change_ms, row.fusion_change_ms = own + fusions, own, fusions or None
        row.kernel_ms, row.overhead_ms, row.floor_share = 10 + own + fusions, 2, 0.21
        row.op_error, row.logit_error, row.wer, row.wer_change = 0.002, 0.011, 0.031, 0
        return row

    baseline = Trial("baseline", "tuned", total_ms=12, spread_ms=0.03, kernel_ms=10, overhead_ms=2, wer=0.031)
    rows = [baseline, trial("linear", 3.2), trial("gelu", 0.01, 0.4), trial("layer_norm", -0.02)]
    rows[2].undone = ["linear_gelu", "gelu_mlp"]
    rows[3].status, rows[3].failures = "FAIL", [f"{folder}/layer_norm.py is wrong in decoder.1"]
    return Comparison(
        MACHINE, rows, f"hw compare {folder}", "whisper-tiny", "asr", "trained", "bfloat16", "tuned", folder,
        "op", "graph", scopes, [f"{folder} has no attention."], cells,
        [Advice(f"Speed up linear in {folder}: 3.2 ms.", 3.2)],
    )  # fmt: skip


def untimed() -> Comparison:
    comparison = timed()
    comparison.mode, comparison.machine = "untimed", {"device": "cpu"}
    comparison.rows = [
        Trial("baseline", "torch", launches=120, bytes_moved=4e8),
        Trial("linear", "linear=example", launches=120, bytes_moved=6.5e8, own_change_bytes=2.5e8, op_error=1e-6),
    ]
    for cell in comparison.cells:
        cell.kernel_ms = cell.baseline_kernel_ms = cell.floor_ms = None
        cell.bytes_moved = 2 * cell.least_bytes
    return comparison


def shown(comparison: Comparison, width: int = 100) -> str:
    console = Console(file=io.StringIO(), width=width)
    show(comparison_document(comparison), console)
    return console.file.getvalue()


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text


def texts_of(comparison):
    tables = comparison_document(comparison).parts[:2]
    return {column.heading: [x.text for x in cells] for table in tables for column, cells in table.cells.items()}


def test_a_change_is_split_and_held_against_the_noise():
    table = texts_of(timed())
    assert table["change"] == ["", "+3.20 ms", "+410 µs", "within noise"]
    assert table["from the kernels"] == ["", "+3.20 ms", "within noise", "within noise"]
    assert table["from undone fusions"] == ["", "", "+400 µs", ""]


def test_an_undone_fusion_is_not_blamed():
    speed = comparison_document(timed()).parts[0]
    blamed = {row for cells in speed.cells.values() for row, x in enumerate(cells) if x.tone == "bad"}
    assert blamed == {1}


def test_only_the_columns_and_metrics_that_apply():
    table = texts_of(untimed())
    assert list(table) == ["swap", "bytes moved", "change", "launches", "result", "op error"]
    assert table["change"] == ["", "+250 MB"]
    assert charts.metrics(untimed()) == ["bytes moved", "error against its limit"]
    with pytest.raises(UsageError, match="no metric 'kernel time'"):
        charts.heat_map(untimed(), "kernel time")
    with pytest.raises(UsageError, match="needs times"):
        roofline(untimed())
    assert "Roofline" not in report_html(untimed())


@pytest.mark.parametrize(("ms", "text"), [(0, "0 µs"), (0.0123, "12.3 µs"), (0.9996, "1.00 ms"), (2e6, "2000 s")])
def test_durations(ms, text):
    assert duration(ms) == text


@pytest.mark.parametrize("width", [80, 100])
def test_the_terminal_cuts_nothing_and_ends_with_the_advice(width):
    comparison = timed()
    comparison.rows[3].name = "rope_cached_attention"
    text = shown(comparison, width)
    assert "…" not in text
    assert re.search(r"gelu +linear_gelu, gelu_mlp", text)
    assert "is wrong in decoder.1" in text
    assert text.strip().endswith(comparison.advice[0].text)


@pytest.mark.parametrize("error", [0.05, math.inf])
def test_the_heat_map_marks_the_one_wrong_cell(error):
    comparison = timed(layers=32)
    next(cell for cell in comparison.cells if cell.wrong).error = error
    records = [charts.cell_record(cell, charts.METRICS["error against its limit"]) for cell in comparison.cells]
    [wrong] = [record for record in records if record["mark"] == "wrong"]
    assert (wrong["scope"], wrong["op"]) == ("decoder.1", "layer_norm")
    assert 1 <= wrong["value"] < math.inf
    assert charts.heat_map(comparison, "error against its limit").width <= charts.WIDTH


def test_a_roofline_point_sums_its_layers_and_counts_no_part_twice():
    comparison = timed()
    comparison.cells = [
        Cell("encoder.0", "linear", "tuned", False, 1, 1, 3e9, 1e7, kernel_ms=0.01),
        Cell("encoder.1", "linear", "tuned", False, 1, 1, 3e9, 2e7, kernel_ms=0.02),
        Cell("encoder.1", "mlp", "tuned", False, 1, 1, 3e9, 2e7, has_parts=True, kernel_ms=0.02),
    ]
    [point] = roofline_points(comparison)
    assert (point["intensity"], point["tflop_per_s"], point["gb_per_s"]) == pytest.approx((200, 200, 1000))


def test_ops_with_no_flops_are_held_against_the_bandwidth():
    drawn = Page(report_html(timed())).text.partition("Roofline")[2]
    under_the_roof, _, under_the_bandwidth = drawn.partition("matmul: 700 TFLOP/s")[2].partition("GB/s, of the")
    assert "attention" in under_the_roof
    assert "layer_norm" not in under_the_roof
    assert "layer_norm" in under_the_bandwidth


def test_the_page_is_self_contained_and_users_text_stays_text():
    name = '"><img src=x onerror=f()>[/red]{{7*7}}'
    comparison = timed(folder=name)
    comparison.model = comparison.rows[1].name = comparison.cells[0].op = name
    page = Page(report_html(comparison))
    assert not page.tags & {"script", "img", "image", "link", "a"}
    assert not {key for key, _ in page.attributes} & {"src", "href", "onerror"}
    ids = [value for key, value in page.attributes if key == "id"]
    assert len(ids) == len(set(ids)) > 0
    assert f"hw compare {name}" in page.text
    assert f"{name} has no attention." in shown(comparison)


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1"])
def test_the_csv_holds_numbers_and_no_formulas(formula):
    comparison = timed()
    comparison.model, comparison.rows[3].failures = formula, [formula, 'a "b",\n=c']
    row = list(csv.DictReader(io.StringIO(as_csv(comparison.csv_records()), newline="")))[3]
    assert (row["model"], row["failures"]) == (f"'{formula}", f'\'{formula}; a "b",\n=c')
    assert row["change_ms"] == "-0.02"
    assert "perplexity" not in row
