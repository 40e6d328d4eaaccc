"""Draw which bytes of a tensor one access of one program touches."""

import numpy as np

from hw_course.profile.coalescing import CACHE_LINE
from hw_course.reports.units import counted, size
from hw_kernels.cpu.bounds import Argument
from hw_kernels.cpu.sampling import MASKED, SECTOR, Site

CELLS, ROWS = 64, 6  # of the drawing
USED, WASTED, UNTOUCHED = "█", "░", "·"


def picture_of(site: Site, block: np.ndarray, argument: Argument) -> list[str]:
    """Each row is a cache line that the access touches, and each cell is two bytes."""
    itemsize = argument.tensor.itemsize
    starts = np.unique(block[block != MASKED]) * itemsize
    lines = np.unique(starts // CACHE_LINE)
    verb = "load" if site.kind == "load" else "store"
    touched = f"{size(len(starts) * itemsize)} of {site.tensor}, in {counted(len(lines), 'cache line')}"
    rows = [f"One {verb} of one program touches {touched}:"]
    for line in lines[:ROWS]:
        used = np.zeros(CACHE_LINE, bool)
        used[(starts[starts // CACHE_LINE == line, None] + np.arange(itemsize)) % CACHE_LINE] = True
        moved = used.reshape(-1, SECTOR).any(1).repeat(SECTOR)
        cells = np.where(
            used.reshape(CELLS, -1).any(1), USED, np.where(moved[:: CACHE_LINE // CELLS], WASTED, UNTOUCHED)
        )
        rows.append(f"  byte {line * CACHE_LINE:>11,}  {''.join(cells)}")
    if len(lines) > ROWS:
        rows.append(f"  and {len(lines) - ROWS:,} more")
    return [*rows, f"  {USED} used   {WASTED} moved but not used, because memory moves {SECTOR} bytes at a time"]
