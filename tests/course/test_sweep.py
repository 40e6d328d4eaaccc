"""The tile sweep."""

import csv
import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from hw_course.sweep import columns
from hw_course.sweep.configs import Space, parse_space
from hw_course.sweep.result import Config, Outcome, Sweep
from hw_course.sweep.run import sweep_tiles
from hw_kernels.launch import overriding_tiles, small_tiles, tiles

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
PRESENT = Config({"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32}, 4, 3)
ONE_BLOCK_A_ROW = """
import os, time
import triton
import triton.language as tl
from hw_kernels.launch import as_rows, tiles

@triton.jit
def softmax_kernel(x_ptr, out_ptr, width, BLOCK: tl.constexpr):
    at, inside = tl.program_id(0) * width + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < width
    x = tl.load(x_ptr + at, mask=inside, other=float("-inf")).to(tl.float32)
    weights = tl.exp(x - tl.max(x))
    tl.store(out_ptr + at, weights / tl.sum(weights), mask=inside)

def softmax(x):
    out, block = x.new_empty(x.shape), tiles(x, BLOCK=(x.shape[-1], {size}))
    {mishap}
    softmax_kernel[(len(as_rows(x)),)](x, out, x.shape[-1], **block)
    return out
"""


@pytest.fixture
def softmax(tmp_path):
    """Writes a softmax whose block has to hold a whole row -> its folder."""

    def write(size=2048, mishap=""):
        (tmp_path / "softmax.py").write_text(ONE_BLOCK_A_ROW.format(size=size, mishap=mishap))
        return str(tmp_path)

    return write


def timed(*times, kernels="my_kernels"):
    """The first time is the present config's."""
    rows = [
        Outcome(replace(PRESENT, stages=3 + number), number == 0, registers=80, time_us=us, spread=0.02)
        for number, us in enumerate(times)
    ]
    rows.sort(key=lambda row: row.time_us)
    rows.append(Outcome(replace(PRESENT, warps=8), status="error", reason=f"{kernels} raised"))
    return Sweep({"device": "H100"}, rows, "hw sweep", "linear", kernels, "model", [[8, 8]], "bf16", "H100", True, [])


def test_tiles_are_overridden_by_name():
    x = torch.empty(1)
    with overriding_tiles(lambda name, size: 2 * size if name == "BLOCK_M" else size):
        assert tiles(x, BLOCK_M=(9, 64), BLOCK_N=(9, 32)) == {"BLOCK_M": 128, "BLOCK_N": 32}
        with small_tiles():
            assert tiles(x, BLOCK_M=(9, 64)) == {"BLOCK_M": 16}


def test_by_default_a_matmul_tries_its_neighbours():
    configs = Space().around(PRESENT, multiplies=True)
    assert len(configs) == 48
    assert PRESENT in configs
    assert Config({"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64}, 8, 4) in configs


def test_a_named_block_leaves_the_others_alone():
    configs = parse_space(["BLOCK_K=64,16,64"], "4", "2").around(PRESENT, multiplies=True)
    assert [list(config.blocks.values()) for config in configs] == [[64, 64, 16], [64, 64, 64]]


@pytest.mark.parametrize("device", DEVICES)
def test_a_block_too_small_for_a_row_is_wrong_and_not_ranked(softmax, device):
    sweep = sweep_tiles("softmax", softmax(), Space({"BLOCK": [1024, 2048, 4096]}, [4]), device=device)
    assert {row.config.blocks["BLOCK"]: row.status for row in sweep.rows} == {1024: "wrong", 2048: "ok", 4096: "ok"}
    assert sweep.present.config == Config({"BLOCK": 2048}, 4, 3)
    assert (sweep.rows[-1].status, sweep.rows[-1].time_us, sweep.exit_code) == ("wrong", None, 0)
    assert sweep.timed == (device == "cuda") and sweep.rows[-1].predicted_us is None
    assert sweep.fastest.status == "ok" and bool(sweep.fastest.predicted_us) == (device == "cpu")


@pytest.mark.parametrize("device", DEVICES)
def test_a_tile_past_shared_memory_does_not_fit(device):
    sweep = sweep_tiles("linear", "example", Space({"BLOCK_K": [512]}, [8], [4]), device=device)
    yours, large = sweep.rows
    assert (yours.config, yours.status, large.status, large.time_us) == (PRESENT, "ok", "does not fit", None)
    assert large.shared_bytes > 227 * 1024 > yours.shared_bytes


def test_a_config_that_raises_crashes_or_hangs_does_not_end_the_sweep(softmax):
    mishaps = "{16: lambda: 1 / 0, 32: lambda: os._exit(1), 64: lambda: time.sleep(99)}.get(block['BLOCK'], int)()"
    space = Space({"BLOCK": [16, 32, 64, 4096]}, [4])
    sweep = sweep_tiles("softmax", softmax(mishap=mishaps), space, device="cpu", seconds=10)
    assert [row.status for row in sweep.rows] == ["ok", "ok", "error", "error", "error"]
    for row, reason in zip(sweep.rows[2:], ["ZeroDivisionError", "crashed", "after 10 s"], strict=True):
        assert reason in row.reason


def test_a_wrong_present_choice_exits_1(hw, softmax):
    code, out, _ = hw("sweep", "softmax", "--kernels", softmax(1024), "--blocks", 2048, "--warps", 4, "--device", "cpu")
    assert code == 1
    assert "yours: wrong" in out
    assert "Every time is a prediction" in out


def test_without_tiles_only_warps_and_stages_vary(hw, tmp_path):
    files = "--csv", tmp_path / "sweep.csv", "--report", tmp_path / "sweep.html"
    code, out, _ = hw("sweep", "softmax", "--kernels", "example", "--warps", "1,4", "--device", "cpu", "--json", *files)
    sweep = json.loads(out)
    assert code == 0
    one, four = sorted(sweep["rows"], key=lambda row: row["config"]["warps"])
    assert [one["config"], four["config"]] == [{"warps": 1, "stages": 3}, {"warps": 4, "stages": 3}]
    assert one["registers"] > four["registers"]
    assert sweep["rows"][0]["predicted_us"] <= sweep["rows"][1]["predicted_us"]
    assert "takes no block size from `tiles`" in sweep["notes"][-1]
    ranked = [str(row["config"]["warps"]) for row in sweep["rows"]]
    assert [row["warps"] for row in csv.DictReader(files[1].read_text().splitlines())] == ranked
    assert "<svg" in files[3].read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("linaer", "did you mean 'linear'"),
        ("linear --case big", "'model qkv'"),
        ("linear --blocks 48", "power of two"),
        ("linear --warps four", "whole numbers"),
        ("linear --stages 0", "from 1 to"),
        ("linear --card sm_1", "no card"),
        ("linear --kernels template", "TODO"),
        ("linear --kernels example --blocks BLOCK_Q=32", "choose from BLOCK_M, BLOCK_N, BLOCK_K"),
        ("linear --kernels example --blocks 16,32,64,128", "384 configs, and a sweep takes at most 200"),
        ("softmax --kernels example --blocks 64", "only --warps and --stages"),
        ("mlp --kernels example --case tiny", "launches no kernel"),
    ],
)
def test_bad_input_gets_one_line(hw, arguments, complaint):
    code, out, err = hw("sweep", *arguments.split(), "--device", "cpu")
    assert (code, out) == (2, "")
    assert complaint in err.splitlines()[-1]


def test_only_the_report_needs_the_chart_libraries(tmp_path):
    script = "import sys; sys.modules.update(altair=None, vl_convert=None); from hw_course.cli import main; main()"
    command = [sys.executable, "-c", script, "sweep", "softmax", "--kernels", "example", "--warps", "4"]
    assert json.loads(subprocess.check_output([*command, "--json"]))["op"] == "softmax"
    refused = subprocess.run([*command, "--report", tmp_path / "sweep.html"], capture_output=True, text=True)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (3, 1)


@pytest.mark.parametrize(
    ("times", "said"),
    [((100, 50), "num_stages=4, at 50.0 µs: 2.00× as fast"), ((100, 99), "within noise"), ((50, 99), "Yours is the")],
)
def test_the_conclusion_heeds_the_noise(times, said):
    assert said in columns.conclusion(timed(*times))


def test_the_report_stars_the_fastest_and_keeps_text_as_text():
    from hw_course.sweep.page import sweep_html

    page = sweep_html(timed(100, 50, kernels="<script>"))
    assert "★ 50.0 µs" in page
    assert "<script" not in page
    assert "&lt;script&gt; raised" in page
