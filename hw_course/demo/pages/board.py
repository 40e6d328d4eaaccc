"""The Swap page's grid, as one table of buttons. Hundreds of Streamlit's own would take seconds to draw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import streamlit as st

from hw_course.compare.swaps import Backends, shortest_scopes
from hw_course.demo.grid import Grid
from hw_course.demo.pages.parts import Html, tag
from hw_kernels.errors import UserError
from hw_kernels.plan import UNFUSED, Ops, Plan, Slot
from scratch_reference import all_parts

COLOURS = ["#8b919b", "#14a38b", "#b36bdb", "#f08c1a", "#3b82f6", "#d6609a", "#9aa117"]
SCRIPT = Path(__file__).with_name("board.js").read_text(encoding="utf-8")


def show_board(grid: Grid, plan: Plan, backends: Sequence[str], brush: str) -> None:
    """Each cell shows what the plan binds there, for a swap also undoes the fusions that hold the op."""
    colours = {backend: COLOURS[number % len(COLOURS)] for number, backend in enumerate(backends)}

    def clicked() -> None:
        try:
            grid.paint(brush, **st.session_state.board.clicked)
        except UserError as error:
            st.session_state.refusal = str(error)

    board = st.components.v2.component("board", js=SCRIPT, isolate_styles=False)
    board(key="board", data=tag("div", table(grid, plan, colours), legend(colours)), on_clicked_change=clicked)


def remarks_on_cells(grid: Grid, plan: Plan) -> Iterator[str]:
    waiting = grid.choices.items() - grid.usable.items()
    if missing := sorted({f"{backend}/{op}.py" for (_, op), backend in waiting if backend != grid.baseline}):
        yield f"Left out of the plan until the file is there and has no TODO: {', '.join(missing)}."
    if idle := never_called(grid, plan):
        yield f"Never called, because a fused kernel does the work: {idle}."


def never_called(grid: Grid, plan: Plan) -> str:
    """The painted cells that no run will reach, as in "gelu in decoder.0-3"."""
    scopes, painted = defaultdict(list), grid.usable
    for scope in grid.tables:
        for op in sorted(plan.hidden(scope)):
            if (scope.scope, op) in painted:
                scopes[op].append(scope.scope)
    return "; ".join(f"{op} in {', '.join(shortest_scopes(where, ()))}" for op, where in scopes.items())


def table(grid: Grid, plan: Plan, colours: dict[str, str]) -> Html:
    painted = grid.usable

    def row(scope: Ops) -> Html:
        slots, hidden = plan.slots(scope.scope, scope.slots), plan.hidden(scope)
        cells = (tag("td", cell(slots[op], op in hidden, painted, colours) if op in slots else "") for op in grid.ops)
        return tag("tr", tag("th", tag("button", scope.scope, data_scope=scope.scope)), *cells)

    columns = (
        tag("th", tag("button", op, data_op=op), class_="fusion" if all_parts(op) else "part") for op in grid.ops
    )
    head = tag("thead", tag("tr", tag("td"), *columns))
    return tag("table", head, tag("tbody", *map(row, grid.tables)), class_="board")


def cell(slot: Slot, hidden: bool, painted: Backends, colours: dict[str, str]) -> Html:
    chosen, unfused = (slot.scope, slot.op) in painted, slot.backend == UNFUSED
    meaning = f"{slot.op} in {slot.scope}: {'runs as its parts' if unfused else slot.backend}"
    if idle := chosen and hidden:
        meaning += ", never called"
    classes = {"tile": True, "chosen": chosen, "unfused": unfused, "idle": idle}
    return tag(
        "button",
        Path(slot.backend).name[:2] if chosen and not unfused else "",
        class_=" ".join(name for name, applies in classes.items() if applies),
        style=f"--colour: {colours['torch' if unfused else slot.backend]}",
        title=meaning,
        aria_label=meaning,
        data_scope=slot.scope,
        data_op=slot.op,
    )


def legend(colours: dict[str, str]) -> Html:
    keys = [
        tag("span", tag("i", class_="tile chosen", style=f"--colour: {colour}"), backend)
        for backend, colour in colours.items()
    ]
    keys.append(
        tag("span", tag("i", class_="tile unfused", style=f"--colour: {COLOURS[0]}"), "a fusion run as its parts")
    )
    keys.append(tag("span", tag("i", class_="tile chosen idle", style=f"--colour: {COLOURS[0]}"), "never called"))
    return tag("p", *keys, tag("span", "Click a cell, a layer or an op. Click again to undo."), class_="legend")
