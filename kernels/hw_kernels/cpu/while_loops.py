"""Skip the middle trips of a `while` loop that counts.

A `for` loop knows its number of trips, and a `while` loop does not. But a counter or a pointer grows by the same step
on each trip. So a few trips show the steps, and a search finds the trip on which the loop's condition becomes false.
"""

import ast
import linecache
from bisect import bisect_left
from functools import cache
from types import FrameType

import numpy as np
import triton.language as tl

MOST_TRIPS = 2**24


@cache
def while_loops_in(source: str) -> dict[int, ast.While]:
    """By first line. A condition that touches memory cannot be tried out, so its loop is left out."""
    loops = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.While))
    touches_memory = lambda loop: any(word in ast.unparse(loop.test) for word in ("load", "atomic"))
    return {loop.lineno: loop for loop in loops if not touches_memory(loop)}


def while_loops_of(frame: FrameType) -> dict[int, ast.While]:
    return while_loops_in("".join(linecache.getlines(frame.f_code.co_filename)))


class WhileLoop:
    """One run of one loop. It stands for `times` runs, and began after the program had loaded `index_loads` indices."""

    def __init__(self, frame: FrameType, node: ast.While, times: float, index_loads: int) -> None:
        self.frame, self.node, self.times, self.index_loads = frame, node, times, index_loads
        self.history: list[dict[str, np.ndarray]] = []  # the integers and pointers before each trip

    def holds(self, line_number: int) -> bool:
        return self.node.lineno <= line_number <= (self.node.end_lineno or 0)

    def next_trip(self, skip_after: int) -> float:
        """Call this before each test of the condition. It returns how many trips the coming trip stands for."""
        if len(self.history) > skip_after:
            return self.times
        blocks = {name: x for name, x in self.frame.f_locals.items() if isinstance(x, tl.tensor)}
        self.history.append({name: x.handle.data for name, x in blocks.items() if not x.dtype.is_floating()})
        return self.times * (1 + (self._skip(blocks) if len(self.history) > skip_after else 0))

    def _skip(self, blocks: dict[str, tl.tensor]) -> int:
        """Move the counters on to the trip before the last, because the last trip is often partly masked."""
        first, second, now = self.history[-3:]
        changed = [name for name in first if not np.array_equal(second[name], now[name]) and now[name].dtype != bool]
        steps = {name: now[name] - second[name] for name in changed}
        steps = {name: step for name, step in steps.items() if np.array_equal(step, second[name] - first[name])}
        tested = {node.id for node in ast.walk(self.node.test) if isinstance(node, ast.Name)}
        if tested.isdisjoint(steps) or not tested.intersection(changed) <= steps.keys():
            return 0
        condition = compile(ast.Expression(self.node.test), "<condition>", "eval")

        def has_ended_after(trips: int) -> bool:
            for name, step in steps.items():
                blocks[name].handle.data = now[name] + step * trips
            return not eval(condition, self.frame.f_globals, self.frame.f_locals)

        bound = next((2**power for power in range(MOST_TRIPS.bit_length()) if has_ended_after(2**power)), 0)
        skipped = max(0, bisect_left(range(bound), True, key=has_ended_after) - 2)
        has_ended_after(skipped)
        return skipped
