"""hw profile"""

import json

import pytest

from hw_course.check.course import exercise
from students import edited

TRANSPOSE = exercise("transpose").answer.read_text(encoding="utf-8")
BY_ROWS = edited(TRANSPOSE, "BLOCK_M=(M, 64), BLOCK_N=(N, 64)", "BLOCK_M=(M, 1), BLOCK_N=(N, 1024)")
LAUNCH = "\n    block = tiles"


@pytest.fixture
def profile(hw, tmp_path):
    def run(source, *options, device="cpu"):
        (tmp_path / "transpose.py").write_text(source, encoding="utf-8")
        return hw("profile", "transpose", "--kernels", tmp_path, "--case", "bench", "--device", device, *options)

    return run


def test_a_slow_kernel_gets_its_limit_its_line_a_drawing_and_one_thing_to_try(profile):
    code, out, _ = profile(BY_ROWS)
    text = " ".join(out.split())
    line = next(number for number, line in enumerate(BY_ROWS.splitlines(), 1) if "tl.store" in line)
    assert code == 0 and "a prediction for the H100" in text and "has not passed `hw check transpose`" in text
    assert "uncoalesced access" in text and f"transpose.py:{line} tl.store(" in text
    assert "█" + 15 * "░" + "·" in text  # 2 bytes of a sector of 32
    assert text.count("Try this:") == 1 and "Predicted gain" in text


def test_the_json_has_the_time_the_limit_and_the_floor(profile):
    code, out, _ = profile(TRANSPOSE, "--json", "--card", "RTX 4090")
    found = json.loads(out, parse_constant=pytest.fail)
    (launch,), (rows, columns) = found["rows"], found["shapes"][0]
    assert (code, found["predicted"], found["card"], found["limit"]) == (0, True, "RTX 4090", "bandwidth")
    assert found["floor_us"] == pytest.approx(4e6 * rows * columns / (0.91 * 1008e9))
    assert found["floor_us"] < found["time_us"] == launch["time_us"] < 1.25 * found["floor_us"]
    assert "data sheet" in found["notes"][0] and "work" not in launch and "measured_us" not in found


@pytest.mark.parametrize(
    ("line", "complaint"),
    [("1 / 0", "ZeroDivisionError"), ("__import__('os')._exit(1)", "crashed"), ("while True: pass", "after 3 s")],
)
def test_a_launcher_that_fails_gets_one_line(profile, line, complaint):
    code, out, err = profile(edited(TRANSPOSE, LAUNCH, f"\n    {line}{LAUNCH}"), "--timeout", 3)
    assert (code, out) == (1, "") and complaint in err.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("linaer", "did you mean 'linear'"),
        ("linear --case big", "'model qkv'"),
        ("linear --card h200", "did you mean 'h100'"),
        ("linear --kernels template", "TODO"),
    ],
)
def test_bad_input_gets_one_line(hw, arguments, complaint):
    code, out, err = hw("profile", *arguments.split(), "--device", "cpu")
    assert (code, out) == (2, "") and complaint in err.splitlines()[-1]


@pytest.mark.gpu
def test_on_a_gpu_only_a_right_kernel_is_measured(profile):
    assert json.loads(profile(TRANSPOSE, "--json", device="cuda")[1])["measured_us"] > 0
    code, out, _ = profile(edited(TRANSPOSE, "tl.trans(tile)", "2 * tl.trans(tile)"), "--json", device="cuda")
    assert code == 1 and json.loads(out)["wrong"] and "measured_us" not in json.loads(out)


@pytest.mark.parametrize(
    ("case", "flops"), [("model encoder", 4 * 20 * 1500 * 1500 * 64), ("bench grouped", 4 * 16 * 4096 * 4097 / 2 * 128)]
)
def test_attentions_floor_counts_both_products(hw, case, flops):
    _, out, _ = hw("profile", "attention", "--kernels", "library", "--case", case, "--device", "cpu", "--json")
    assert json.loads(out)["floor_us"] == pytest.approx(flops / 705e6, rel=1e-4)
