"""Step 2: make a contiguous copy of a view.

The view has `shape` = (rows, columns). Its first element is storage[start], and `steps` holds its two strides: to the
next row, and to the next column. The copy holds the view's rows one after another.

The lesson is hw_course/lessons/first-steps/2-strides.md.

Check it with `hw check strides`; --hint and --debug help.
"""

from hw_course.teach.device import empty, launch, load, store


def kernel(row: int, storage: list[float], out: list[float], columns: int, steps: tuple[int, int], start: int) -> None:
    row_stride, column_stride = steps
    # TODO: one program copies one row. Load it from where it lies in `storage`, and store it where it belongs in `out`.
    # A block is exactly one row here, so no mask is needed.
    raise NotImplementedError("TODO: put your code in place of this line")


def strides(storage: list[float], shape: tuple[int, int], steps: tuple[int, int], start: int) -> list[float]:
    rows, columns = shape
    out = empty(rows * columns)
    launch(kernel, rows, storage, out, columns, steps, start)
    return out
