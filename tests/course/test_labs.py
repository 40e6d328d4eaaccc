import json

import pytest
import torch

from hw_course.compare.traffic import Traffic
from hw_course.labs import slow_matmuls
from hw_course.labs.ways import LABS, bytes_in_tiles
from hw_kernels.launch import small_tiles


@pytest.mark.parametrize("matmul", [slow_matmuls.naive, slow_matmuls.tiled])
def test_the_slow_matmuls_are_right(matmul):
    x, weight = torch.randn(2, 19, 37, generator=torch.Generator().manual_seed(0))
    with small_tiles():
        torch.testing.assert_close(matmul(x, weight[:17]), x @ weight[:17].T)


@pytest.mark.parametrize(("matmul", "tile"), [(slow_matmuls.naive, 1), (slow_matmuls.tiled, 16)])
def test_the_bytes_counted_are_those_that_the_programs_move(matmul, tile):
    x, weight, traffic = torch.ones(32, 48).bfloat16(), torch.ones(16, 48).bfloat16(), Traffic()
    with small_tiles(), traffic.counting():
        matmul(x, weight)
    assert traffic.nbytes == bytes_in_tiles(32, 16, 48, tile, tile)


def test_fusing_attention_saves_four_trips_of_its_scores(hw):
    code, out, _ = hw("lab", "fusion", "--device", "cpu", "--json")
    apart, fused = (row for row in json.loads(out)["rows"] if row["name"].startswith("attention"))
    assert (code, apart["launches"], fused["launches"]) == (0, 3, 1) and "time_us" not in apart
    assert apart["bytes_moved"] - fused["bytes_moved"] == 4 * 20 * 1500 * 1500 * 4


@pytest.mark.gpu
@pytest.mark.parametrize("lab", LABS)
def test_every_way_is_timed_and_right(hw, lab):
    code, out, _ = hw("lab", lab, "--json")
    assert code == 0 and all(row["status"] == "PASS" and row["time_us"] > 0 for row in json.loads(out)["rows"])
