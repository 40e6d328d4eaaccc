"""The time predictor, against times that were measured on an H100, and against counts that were made by hand."""

import importlib.util
import json
import random
import shutil
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import predictions
from hw_course.bench.request import Request
from hw_course.profile import Unpredictable, predict
from hw_course.profile.chips import CHIPS
from hw_course.profile.coalescing import requests_for
from hw_course.profile.whole_model import Forecaster
from hw_kernels.assembly import Layout
from hw_kernels.cpu.dispatch import launching_with
from hw_kernels.cpu.sampling import Sampler
from hw_kernels.errors import UsageError
from prediction_figures import pairs_in_order, rows_of, share_within
from zoo import fitted_products, fitted_rows

H100 = CHIPS["h100"]


def blank(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype)


@triton.jit
def sum_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr, LOOP: tl.constexpr):
    total, lane = tl.zeros([BLOCK], tl.float32), tl.arange(0, BLOCK)
    start, step = tl.program_id(0) * BLOCK, tl.num_programs(0) * BLOCK
    if LOOP == "for":
        for at in range(start, n, step):
            total += tl.load(x_ptr + at + lane, at + lane < n, 0.0)
    elif LOOP == "while":
        while start < n:
            total += tl.load(x_ptr + start + lane, start + lane < n, 0.0)
            start += step
    elif LOOP == "with a tail":
        ptrs = x_ptr + start + lane
        while start + BLOCK <= n:
            total += tl.load(ptrs)
            ptrs, start = ptrs + step, start + step
        while start < n:
            total += tl.load(ptrs, start + lane < n, 0.0)
            start += step
    else:
        while tl.load(x_ptr) != 12345:
            pass
    tl.atomic_add(out_ptr, tl.sum(total))


def summed(x, programs, loop="for", block=128):
    return sum_kernel[(programs,)](x, x.new_empty(1, dtype=torch.float32), len(x), block, loop)


@triton.jit
def row_kernel(x_ptr, out_ptr, N: tl.constexpr, WORK: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    x = tl.load(x_ptr + at)
    if WORK == "sine":
        x = tl.sin(x)
    elif WORK == "assembly":
        x = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)
    elif WORK == "integer assembly":
        x = tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [x], tl.int32, True, 1)
    elif WORK == "sort":
        x = tl.sort(x)
    tl.store(out_ptr + at, x)


def by_rows(x, work, out=None):
    out = torch.empty_like(x) if out is None else out
    row_kernel[(len(x),)](x, out, x.shape[1], work)
    return out


@pytest.mark.parametrize("name", ["fitted", "unseen"])
def test_the_recorded_predictions_meet_the_promised_accuracy(name):
    rows = rows_of(name)
    pairs = pairs_in_order(rows)
    assert sum(pairs) >= 0.96 * len(pairs) > 100 and share_within(rows, 1.5) >= 0.8


@pytest.mark.slow
def test_a_random_sample_of_the_unseen_kernels_is_predicted_as_recorded():
    """The records were made with Triton 3.6, and other releases compile a little differently."""
    jobs = predictions.jobs_of("unseen")
    for row in random.Random(0).sample(rows_of("unseen"), 8):
        job = jobs[row["job"]]
        now = predict(job.kernels[row["kernel"]], *predictions.arguments_of(job, predictions.CPU)).time_us
        assert now == pytest.approx(row["predicted_us"], rel=0.25), row


MATMUL = partial(fitted_products.matmul, blank(1500, 1280), blank(1280, 1280))
LIMITS = {
    "bandwidth": partial(fitted_rows.copy, blank(4096, 4096), 64, 64),
    "uncoalesced access": partial(fitted_rows.copy, blank(4096, 4096), 256, 1),
    "too few programs": partial(summed, blank(2**22), 8),
    "too little work in a program": partial(fitted_rows.gelu, blank(4096, 5120), 16, 1),
    "re-read data": partial(MATMUL, 16, 16, 16),
    "spills": partial(MATMUL, 128, 256, 32, num_warps=4),
    "no tensor cores": partial(MATMUL, 32, 32, 32, "ieee"),
    "arithmetic": partial(fitted_products.described, blank(4096, 4096), blank(4096, 4096), 128, 256, 64, num_warps=8),
    "launches": partial(fitted_rows.gelu, blank(32, 1280), 1024),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_each_limit_is_named_on_a_kernel_that_has_it(limit):
    prediction = predict(LIMITS[limit])
    (launch,) = prediction.launches
    assert prediction.limit == limit
    assert launch.remedy and launch.time_after_us <= launch.time_us == prediction.time_us
    assert limit in str(prediction) and "Predicted" in str(prediction)


@pytest.mark.parametrize("card", CHIPS)
def test_a_good_copy_takes_a_little_longer_than_its_bytes(card):
    x = blank(8192, 8192, dtype=torch.float16)
    floor_us = 2e6 * x.nbytes / CHIPS[card].ceilings.bytes_per_s
    assert floor_us < predict(fitted_rows.copy, x, 64, 64, card=card).time_us < 1.25 * floor_us


@pytest.mark.parametrize("card", ["h100", "rtx4090"])
def test_no_product_beats_the_tensor_cores(card):
    x = blank(8192, 8192)
    floor_us = 2e6 * 8192**3 / CHIPS[card].ceilings.flops_per_s
    assert floor_us < predict(fitted_products.matmul, x, x.clone(), 128, 128, 64, card=card).time_us < 2 * floor_us


@pytest.mark.parametrize(
    ("stride", "cache_lines", "sectors", "passes"),
    [(1, 1, 4, 1), (2, 2, 8, 2), (32, 32, 32, 32), (33, 32, 32, 8), (0, 1, 1, 1)],
)
def test_one_warps_request_for_floats(stride, cache_lines, sectors, passes):
    requests = requests_for(stride * np.arange(32), 4, Layout([1], [32], [1], [0]), width=4)
    assert (requests.number, requests.cache_lines, requests.sectors) == (1, cache_lines, sectors)
    assert requests.passes == passes


@pytest.mark.parametrize("loop", ["for", "while", "with a tail"])
def test_a_sample_counts_the_trips_that_it_skips(loop):
    for trips in [1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, *random.Random(0).sample(range(20, 50_000), 5)]:
        samples = []
        with launching_with(lambda *args, into=samples, **kwargs: into.append(Sampler()(*args, **kwargs))):
            summed(blank(16 * trips - 5), 1, loop, block=16)
        loads = [access for access in samples[0].programs[0].accesses if access.site.kind == "load"]
        assert sum(access.times for access in loads) == pytest.approx(trips) and len(loads) <= 7


def test_a_loop_that_never_ends_is_refused_with_its_line():
    with patch("hw_kernels.cpu.sampling.MOST_EFFORT", 500), pytest.raises(Unpredictable, match=r"test_predict.py:\d+"):
        predict(summed, torch.zeros(128), 1, "spin")


def test_a_copied_file_gets_the_same_prediction_and_names_itself(tmp_path):
    """Triton's cache gives both files one binary, whose lines name only the first file."""
    found = []
    for name in "first", "second":
        spec = importlib.util.spec_from_file_location(name, shutil.copy(fitted_rows.__file__, tmp_path / f"{name}.py"))
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        found.append(predict(module.row_sum, blank(8, 65536), 1, 64).worst)
        assert found[-1].line.startswith(f"{name}.py:") and "tl.load" in found[-1].source
    assert found[0].time_us == found[1].time_us > 100


@pytest.mark.parametrize("work", ["sine", "assembly"])
def test_light_arithmetic_hides_behind_the_memory(work):
    assert predict(by_rows, blank(16384, 1024, dtype=torch.float32), work).limit == "bandwidth"


def test_the_interpreter_sorts():
    x = torch.randn(2, 256, generator=torch.Generator().manual_seed(0))
    assert torch.equal(by_rows(x, "sort"), x.sort().values)


def test_a_later_launch_follows_the_indices_that_an_earlier_launch_wrote():
    table, ids = blank(16384, 1024), torch.arange(0, 16384, 8, dtype=torch.int32)

    def copy_then_gather(rows):
        return fitted_rows.gather(by_rows(ids.view(rows, -1), "copy").flatten(), table, 1024, 4)

    prediction = predict(copy_then_gather, 8)
    assert prediction.launches[1].work.dram_read == pytest.approx(len(ids) * table[0].nbytes, rel=0.05)
    assert not prediction.doubts
    with patch("hw_course.profile.profiler.MOST_PROGRAMS_TO_RUN", 4):
        assert "too many to interpret" in str(predict(copy_then_gather, 8))


def test_a_launcher_may_ask_pytorch_for_the_multiprocessors():
    def launcher(x):
        summed(x, torch.cuda.get_device_properties(x.device).multi_processor_count)

    assert [predict(launcher, blank(2**16), card=card).worst.grid[0] for card in ("h100", "t4")] == [132, 40]


def test_the_autotuner_takes_the_config_with_the_best_prediction():
    configs = [triton.Config({"BLOCK": block}) for block in (16, 2048, 64)]
    tuned, x = triton.autotune(configs, key=[])(sum_kernel), blank(2**24)
    prediction = predict(lambda: tuned[(528,)](x, blank(1, dtype=torch.float32), len(x), LOOP="for"))
    assert prediction.time_us == predict(summed, x, 528, block=2048).time_us


def test_a_launchers_pytorch_calls_are_counted():
    x = blank(4096, 4096)
    alone, with_a_copy = (
        predict(fitted_rows.copy, x, 64, 64),
        predict(lambda: fitted_rows.copy(x.T.contiguous(), 64, 64)),
    )
    assert with_a_copy.time_us - alone.time_us > 2e6 * x.nbytes / H100.ceilings.bytes_per_s


def test_what_cannot_be_predicted_says_why():
    with pytest.raises(Unpredictable, match="inline assembly"):
        predict(by_rows, blank(8, 128, dtype=torch.float32), "integer assembly")
    with pytest.raises(Unpredictable, match="launched no kernel"):
        predict(lambda x: x, blank(8))
    with pytest.raises(UsageError, match="on the CPU"):
        predict(summed, torch.empty(8, device="meta"), 1)
    with pytest.raises(UsageError, match="did you mean 'rtx4090'"):
        predict(summed, blank(8), 1, card="rtx4080")


@pytest.mark.slow
def test_a_whole_models_forecast_is_near_its_measured_step():
    (row,) = json.loads((predictions.RESULTS / "granite.json").read_text())["rows"]
    forecast = Forecaster(Request(model="granite")).forecast("tuned")
    assert 1 / 1.5 < forecast.step_ms / row["step_ms"] < 1.5
