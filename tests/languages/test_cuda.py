"""CUDA C's runtime: what it says of a bad source or a bad launch, and launches that the table of cases lacks."""

import re
from importlib import import_module
from runpy import run_path

import pytest
import torch

from hw_course.cases.judge import bound
from hw_kernels.cards import H100
from hw_kernels.cpu.compiler import compiling_for
from hw_kernels.errors import UserError
from hw_kernels.languages import LANGUAGES

X = torch.ones(8)


@pytest.fixture(autouse=True)
def runtime(needs):
    needs("cuda")
    return import_module("hw_kernels.cuda.runtime")


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ("if (i < cuont)", 'identifier "cuont" is undefined'),
        ("if (warp_reduce(1.0f, 2))", "function"),  # the compiler finds this one inside the prelude
    ],
)
def test_a_compile_error_is_one_line_that_names_the_python_files(tmp_path, wrong, reason):
    source = LANGUAGES["cuda"].answers["vector_add"].read_text(encoding="utf-8").replace("if (i < count)", wrong)
    line = source.partition(wrong)[0].count("\n") + 1
    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    with compiling_for(H100), pytest.raises(UserError, match=rf"\Amine\.py:{line}: .*{reason}.*\Z"):
        run_path(str(tmp_path / "mine.py"))["vector_add"](X, X)


@pytest.mark.parametrize(
    ("arguments", "options", "reason"),
    [
        ((X, X), {"threads": 32, "N": 1}, "takes 3 arguments, not 2"),
        ((X, X.bfloat16(), 8), {"threads": 32, "N": 1}, "`y` points to float, but got torch.bfloat16"),
        ((X, X.double(), 8), {"threads": 32, "N": 1}, "not torch.float64"),
        ((X, 8, 8), {"threads": 32, "N": 1}, "`y` needs a tensor"),
        ((X, X, 0.5), {"threads": 32, "N": 1}, "`count` is declared int64, but got a float"),
        ((X, X, 8), {"threads": 32}, "needs `N=`"),
        ((X, X, 8), {"threads": 32, "N": 1, "M": 1}, "no template parameter M"),
        ((X, X, 8), {"N": 1}, "needs `threads=`"),
        ((X, X, 8), {"threads": (64, 32), "N": 1}, "from 1 to 1024"),
    ],
)
def test_a_launch_that_does_not_fit_the_kernel_is_refused(runtime, arguments, options, reason):
    kernel = runtime.CudaKernel("template <class T, int N> __global__ void f(const T* x, T *y, int64 count) {}")
    with compiling_for(H100), pytest.raises((TypeError, ValueError), match=re.escape(reason)):
        kernel[(1,)](*arguments, **options)


def test_a_pack_is_as_wide_as_every_rows_alignment_allows(runtime):
    x = torch.empty(4, 64, dtype=torch.bfloat16)
    views = (x, x.float(), x[:, :60], x[:, 2:34], x[:, 1:33], x.view(-1)[:132].view(4, 33)[:, :32])
    assert [runtime.pack_size(view) for view in views] == [8, 4, 4, 2, 1, 1]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("width", [1, 1026, 4096, 32768, 32769])
def test_softmax_of_any_width(width, dtype):
    x = torch.randn(3, width, dtype=dtype, device="cuda")
    torch.testing.assert_close(bound("softmax", "cuda")(x), x.softmax(-1), rtol=1e-2, atol=1e-7)


@pytest.mark.gpu
def test_the_naive_matmul():
    from hw_kernels.cuda.naive_matmul import naive_matmul

    x, weight = torch.randn(19, 40, device="cuda")[:, :37], torch.randn(35, 37, device="cuda")
    torch.testing.assert_close(naive_matmul(x, weight), (x.double() @ weight.double().T).float(), rtol=0, atol=1e-4)


@pytest.mark.gpu
def test_a_graph_replays_a_launch():
    saxpy, x, graph = bound("saxpy", "cuda"), torch.zeros(1000, device="cuda"), torch.cuda.CUDAGraph()
    saxpy(x, x, 2.0)
    with torch.cuda.graph(graph):
        out = saxpy(x, x, 2.0)
    x.fill_(1)
    graph.replay()
    assert out.tolist() == [3] * 1000
