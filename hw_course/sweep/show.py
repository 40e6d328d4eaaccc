"""A sweep, for a person to read in a terminal."""

from rich.console import Console
from rich.text import Text

from hw_course.compare.show import grid, show_list
from hw_course.sweep.columns import conclusion, failures, setting, table, title
from hw_course.sweep.result import Sweep


def show_sweep(sweep: Sweep, console: Console) -> None:
    console.print(Text(title(sweep), "bold"))
    for line in (setting(sweep), *sweep.notes):
        console.print(Text(line, "dim"))
    configs = grid([], table(sweep))
    configs.rows[sweep.rows.index(sweep.present)].style = "bold"
    console.print()
    console.print(configs)
    show_list("Not ranked", failures(sweep), "", console)
    console.print()
    console.print(Text(conclusion(sweep), "bold"))
