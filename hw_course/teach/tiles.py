"""Square tiles of a contiguous table, for the pretend device. A shape or a corner is a pair: rows, then columns."""

from collections.abc import Iterator

from hw_course.teach.device import DeviceError, load, store

Pair = tuple[int, int]
Tile = list[list[float]]


def zeros(size: int) -> Tile:
    return [[0] * size for _ in range(size)]


def add(a: Tile, b: Tile) -> Tile:
    return [[x + y for x, y in zip(*rows, strict=True)] for rows in zip(a, b, strict=True)]


def dot(a: Tile, b: Tile) -> Tile:
    """The matmul of two tiles."""
    size = len(a)
    return [[sum(a[i][k] * b[k][j] for k in range(size)) for j in range(size)] for i in range(size)]


def load_tile(table: list[float], shape: Pair, corner: Pair, size: int) -> Tile:
    """Where the tile hangs over an edge of the table, it holds zeros."""
    return [load(table, offsets, mask) for offsets, mask in _rows(shape, corner, size)]


def store_tile(table: list[float], shape: Pair, corner: Pair, tile: Tile) -> None:
    for values, (offsets, mask) in zip(tile, _rows(shape, corner, len(tile)), strict=True):
        store(table, offsets, values, mask)


def _rows(shape: Pair, corner: Pair, size: int) -> Iterator[tuple[list[int], list[bool]]]:
    """The offsets and the mask of each row of a tile."""
    (height, width), (top, left) = shape, corner
    if top >= height or left >= width:
        raise DeviceError(f"the tile at {corner} lies wholly outside a table of shape {shape}", "tile outside")
    columns = range(left, left + size)
    for row in range(top, top + size):
        yield [row * width + column for column in columns], [row < height and column < width for column in columns]
