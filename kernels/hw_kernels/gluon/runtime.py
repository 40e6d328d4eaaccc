"""What the Gluon kernels share: layouts, masked tiles, and a ring of buffers that the copy engine keeps full."""

import torch
from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from hw_kernels.launch import block_for

ROW_SHARE = 32  # how many elements of a row a thread holds, where the warps allow it
DTYPES = {torch.float16: gl.float16, torch.bfloat16: gl.bfloat16, torch.float8_e4m3fn: gl.float8e4nv}

# A barrier: no thread of the program continues until all threads have arrived. Triton 3.7 renamed the function.
sync_threads = gl.barrier if hasattr(gl, "barrier") else gl.thread_barrier
# Ask the copy engine for a block, from global to shared memory or back. Triton 3.9 has only the shorter names.
start_load = tma.async_load if hasattr(tma, "async_load") else tma.async_copy_global_to_shared
start_store = tma.async_store if hasattr(tma, "async_store") else tma.async_copy_shared_to_global


def row_launch(rows: Tensor) -> dict[str, object]:
    """The block, the layout and the warps for a program that holds one of these rows.

    A thread takes 16 neighbouring bytes if the compiler can prove that they are aligned, so that they need one load.
    Otherwise neighbouring elements go to neighbouring threads, so that a warp's 32 loads are still side by side.
    """
    width = rows.shape[1]
    block = block_for(width)
    warps = min(max(block // (32 * ROW_SHARE), 1), 16)
    aligned = width % 16 == rows.stride(0) % 16 == rows.data_ptr() % 16 == 0
    run = 16 // rows.itemsize if aligned else 1
    return {"BLOCK": block, "LAYOUT": gl.BlockedLayout([run], [32], [warps], [0]), "num_warps": warps}


@gluon.constexpr_function
def coalesced(columns, dtype, warps):
    """The layout in which to load a tile: 16 bytes a thread, and neighbouring threads along a row."""
    run = 128 // dtype.primitive_bitwidth
    across = min(columns // run, 32)
    return gl.BlockedLayout([1, run], [32 // across, across], [warps, 1], [1, 0])


@gluon.constexpr_function
def operand(index, product, dtype):
    """The layout in which tensor cores want a product's left (0) or right (1) operand: 32 bits to a register."""
    return gl.DotOperandLayout(index, product, k_width=32 // dtype.primitive_bitwidth)


@gluon.constexpr_function
def warpgroup_product(columns, warps):
    """The layout of a wgmma's result. Each warp has 16 whole rows, so a group of four has 64."""
    return gl.NVMMADistributedLayout(version=[3, 0], warps_per_cta=[warps, 1], instr_shape=[16, columns, 16])


@gluon.jit
def indices(ROWS: gl.constexpr, COLUMNS: gl.constexpr, LAYOUT: gl.constexpr):
    """A tile's row numbers [ROWS, 1] and column numbers [1, COLUMNS], each in the threads that hold its elements."""
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, LAYOUT))
    return rows[:, None], columns[None, :]


@gluon.jit
def load_tile(ptr, stride, top, left, height, width, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    """The tile at (top, left) of a [height, width] matrix, with zeros past its edges."""
    i, j = indices(ROWS, COLUMNS, coalesced(COLUMNS, ptr.dtype.element_ty, gl.num_warps()))
    i, j = top + i, left + j
    return gl.load(ptr + i.to(gl.int64) * stride + j, mask=(i < height) & (j < width), other=0.0)


def describe(x: Tensor, *block: int) -> TensorDescriptor:
    """Make the copy engine's descriptor of x: the tensor, the block shape, and the swizzle in shared memory."""
    layout = gl.NVMMASharedLayout.get_default_for(list(block), DTYPES[x.dtype])
    return TensorDescriptor.from_tensor(x, list(block), layout)


@gluon.jit
def buffer_for(tensor):
    return gl.allocate_shared_memory(tensor.dtype, tensor.block_type.shape, tensor.layout)


@gluon.jit
def open_ring(a, b, STAGES: gl.constexpr):
    """Each stage has room for a block of a and a block of b, and an mbarrier that tells when both have landed."""
    a_blocks = gl.allocate_shared_memory(a.dtype, [STAGES] + a.block_type.shape, a.layout)  # noqa: RUF005
    b_blocks = gl.allocate_shared_memory(b.dtype, [STAGES] + b.block_type.shape, b.layout)  # noqa: RUF005
    landed = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(landed.index(stage), count=1)
    fence_async_shared()
    return a_blocks, b_blocks, landed


@gluon.jit
def request(ring, step, a, a_corner, b, b_corner, wanted):
    """Start to copy a step's two blocks, if `wanted`. Whatever lies outside a tensor arrives as zeros.

    The new blocks overwrite the stage's previous blocks. Every warp must have finished with those blocks before this
    call.
    """
    a_blocks, b_blocks, landed = ring
    stage = step % landed.shape[0]
    sync_threads()  # one thread starts the copies on behalf of all
    mbarrier.expect(landed.index(stage), a.block_type.nbytes + b.block_type.nbytes, pred=wanted)
    start_load(a, a_corner, landed.index(stage), a_blocks.index(stage), pred=wanted)
    start_load(b, b_corner, landed.index(stage), b_blocks.index(stage), pred=wanted)


@gluon.jit
def receive(ring, step):
    """Wait for a step's two blocks. An mbarrier's phase bit flips each time the ring wraps around."""
    a_blocks, b_blocks, landed = ring
    stage, lap = step % landed.shape[0], step // landed.shape[0]
    mbarrier.wait(landed.index(stage), phase=lap & 1)
    return a_blocks.index(stage), b_blocks.index(stage)


@gluon.jit
def close_ring(ring):
    """Every step that was requested must have been received."""
    _, _, landed = ring
    sync_threads()
    for stage in range(landed.shape[0]):
        mbarrier.invalidate(landed.index(stage))


@gluon.jit
def send(tensor, corner, buffer, block):
    """Start to store a block by way of `buffer`. The program must not end before a `tma.store_wait(0)`."""
    tma.store_wait(0)  # the previous block's store may still be running
    sync_threads()
    buffer.store(block.to(tensor.dtype))
    fence_async_shared()  # without the fence, the copy engine may not see what the threads have written
    sync_threads()
    start_store(tensor, corner, buffer)
