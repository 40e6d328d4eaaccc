"""Step 6: multiply two tables, a tile at a time.

`a` has shape (m, k), `b` has shape (k, n), and the output has shape (m, n). All three are contiguous. A tile is a list
of `size` rows, each with `size` numbers. A tile's corner is the row and column of its first element.

The lesson is hw_course/lessons/first-steps/6-matmul.md.
"""

from hw_course.teach.device import empty, launch
from hw_course.teach.tiles import add, dot, load_tile, store_tile, zeros


def kernel(
    program_id: int, a: list[float], b: list[float], out: list[float], m: int, k: int, n: int, size: int
) -> None:
    tiles_across = (n + size - 1) // size
    top, left = program_id // tiles_across * size, program_id % tiles_across * size  # this program's corner of `out`
    total = zeros(size)
    # SOLUTION: loop along k. At each step load a tile of `a` and a tile of `b`, and add their product to `total`.
    for start in range(0, k, size):
        a_tile = load_tile(a, (m, k), (top, start), size)
        b_tile = load_tile(b, (k, n), (start, left), size)
        total = add(total, dot(a_tile, b_tile))
    # END SOLUTION
    store_tile(out, (m, n), (top, left), total)


def tiled_matmul(a: list[float], b: list[float], m: int, k: int, n: int, size: int) -> list[float]:
    out = empty(m * n)
    tiles_down, tiles_across = (m + size - 1) // size, (n + size - 1) // size
    launch(kernel, tiles_down * tiles_across, a, b, out, m, k, n, size)
    return out
