"""How one load or store of a block becomes requests to memory.

A warp sends one request for its 32 threads. The request is quick if the threads' addresses are neighbours, and so lie
in few cache lines. That is called a coalesced access.
"""

from typing import NamedTuple

import numpy as np

from hw_kernels.assembly import Layout
from hw_kernels.cpu.sampling import MASKED, SECTOR

CACHE_LINE = 128  # bytes
BANK = 4  # bytes. L1 has 32 banks, and in one pass each bank can send only one word.
LINES_PER_PASS = 4  # that L1 can look up


class Requests(NamedTuple):
    """Totals over all the requests for one block."""

    number: float
    cache_lines: float
    sectors: float
    nbytes: float  # that the threads asked for
    passes: float  # over L1
    clashes: float  # threads that use the same address as another thread of their request

    @property
    def least_cache_lines(self) -> float:
        """If the requests were coalesced. Each of these lines would take one pass over L1."""
        return max(self.number, self.nbytes / CACHE_LINE)


def by_request(block: np.ndarray, layout: Layout, vector: int) -> np.ndarray:
    """A block's offsets, with a row for each request and a column for each thread. `vector` counts elements."""
    shape = []
    for size, per_thread, threads in zip(block.shape, layout.per_thread, layout.threads, strict=True):
        per_thread = min(per_thread, size)
        threads = min(threads, size // per_thread)
        shape += [size // per_thread // threads, threads, per_thread]
    dealt = block.reshape(shape)
    along_a_vector = 3 * layout.order[0] + 2
    starts = dealt.take(range(0, shape[along_a_vector], vector), along_a_vector)
    thread_axes = range(1, len(shape), 3)
    return np.moveaxis(starts, thread_axes, range(-len(thread_axes), 0)).reshape(-1, np.prod(shape[1::3]))


def distinct_in_rows(rows: np.ndarray) -> int:
    """The distinct values of each row, added up over the rows. Negative values do not count."""
    return int(np.count_nonzero(np.diff(np.sort(rows), prepend=MASKED)))


def l1_passes(addresses: np.ndarray, width: int) -> int:
    """Threads take turns if they want different words of one bank, as in a column of a matrix whose width is 2ⁿ."""
    word = max(BANK, width)
    words, banks = np.sort(addresses // word), CACHE_LINE // word
    requests, threads = np.nonzero(np.diff(words, prepend=MASKED))
    wanted = np.bincount(requests * banks + words[requests, threads] % banks, minlength=len(words) * banks)
    return int(wanted.reshape(-1, banks).max(axis=1).sum())


def requests_for(block: np.ndarray, itemsize: int, layout: Layout | None, width: int) -> Requests:
    """`width` is the bytes that one instruction moves for each thread. A scalar or a TMA copy has no layout."""
    nbytes = itemsize * int((block != MASKED).sum())
    rows = block.reshape(1, -1) if layout is None else by_request(block, layout, max(1, width // itemsize))
    addresses = rows * itemsize
    cache_lines = distinct_in_rows(addresses // CACHE_LINE)
    return Requests(
        number=int((rows != MASKED).any(axis=1).sum()),
        cache_lines=cache_lines,
        sectors=distinct_in_rows(addresses // SECTOR),
        nbytes=nbytes,
        passes=max(l1_passes(addresses, width), cache_lines / LINES_PER_PASS),
        clashes=int((rows != MASKED).sum()) - distinct_in_rows(rows),
    )


def repeats(shape: tuple[int, ...], layout: Layout) -> float:
    """A block that is too small to give every warp a part is loaded by several warps."""
    covered = np.multiply(layout.per_thread, layout.threads)
    return float(np.prod(np.maximum(1, layout.warps / np.maximum(1, np.divide(shape, covered)))))
