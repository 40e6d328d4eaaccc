"""Step 2: make a contiguous copy of a view.

The view has `shape` = (rows, columns). Its first element is storage[start]. `steps` holds its two strides: the distance
to the next row, and the distance to the next column. The copy holds the view's rows one after another.

The lesson is hw_course/lessons/first-steps/2-strides.md.
"""

from hw_course.teach.device import empty, launch, load, store


def kernel(row: int, storage: list[float], out: list[float], columns: int, steps: tuple[int, int], start: int) -> None:
    row_stride, column_stride = steps
    # SOLUTION: one program copies one row. Load it from where it lies in `storage`, and store it where it belongs in
    # `out`. A block is exactly one row here, so no mask is needed.
    sources = [start + row * row_stride + column * column_stride for column in range(columns)]
    targets = [row * columns + column for column in range(columns)]
    store(out, targets, load(storage, sources))
    # END SOLUTION


def strides(storage: list[float], shape: tuple[int, int], steps: tuple[int, int], start: int) -> list[float]:
    rows, columns = shape
    out = empty(rows * columns)
    launch(kernel, rows, storage, out, columns, steps, start)
    return out
