"""The line that ends a benchmark: what to type next."""

import shutil
import sys
from pathlib import Path
from shlex import join, quote

from hw_course.bench.row import Row
from hw_course.check.show import short
from hw_course.reports.report import FAIL, NOT_RUN, Report
from hw_kernels.files import DEFAULT_FOLDER
from hw_kernels.plan import Plan


def next_step(report: Report[Row], plans: list[str]) -> str:
    """`plans` are the plans that were asked for."""
    purpose, command = purpose_and_command(report, [plan for plan in map(Plan, plans) if plan.folders])
    activate = Path(sys.prefix, "bin", "activate")
    if not shutil.which("hw") and activate.is_file():  # `bash benchmark.sh` leaves its environment inactive
        command = f"source {quote(short(str(activate)))} && {command}"
    return f"Next, {purpose}: {command}"


def purpose_and_command(report: Report[Row], own_plans: list[Plan]) -> tuple[str, str]:
    statuses = {row.status for row in report.rows}
    if checks := [command for row in report.rows for command in row.checks]:
        return "to see what is wrong", checks[0]
    if replays := [row.culprit["replay"] for row in report.rows if row.culprit]:
        return "to see what is wrong", replays[0]
    if not own_plans:
        if FAIL in statuses:
            return "to see whether the installation works", "hw doctor"
        if Path(DEFAULT_FOLDER).is_dir():
            return "to see where your own kernels stand", "hw check --list"
        return "to get the templates for your own kernels", "hw init"

    plan, folder = own_plans[0], min(own_plans[0].folders)
    if todo := [op for row in report.rows for op in row.todo]:
        option = [] if folder == DEFAULT_FOLDER else ["--kernels", folder]
        return "to go on with the exercises", join(["hw", "check", todo[0], *option])
    purpose = "to run each of your kernels alone" if NOT_RUN in statuses else "to see what each of your kernels costs"
    row = next((row for row in report.rows if row.kernels == plan.text and uses(row.calls, plan)), report.rows[0])
    model = ["--model", row.model, *(["--random-weights"] if row.weights == "random" else [])]
    return purpose, join(["hw", "compare", plan.text, *model])


def uses(calls: dict[str, dict[str, int]], plan: Plan) -> bool:
    return any(plan.folders & counts.keys() for counts in calls.values())
