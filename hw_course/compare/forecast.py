"""Without a GPU, add predicted times to a comparison."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from hw_course.bench.request import Request
from hw_course.compare.result import Comparison
from hw_course.compare.swaps import Swap
from hw_course.compare.time_limit import TimeLimit
from hw_course.harness.child import Child, Progress
from hw_course.profile.chips import Chip
from hw_course.profile.whole_model import Forecast, Forecaster
from hw_course.reports.report import FAIL
from hw_kernels.errors import UserError
from hw_llm_decode.weights import Weights

Forecasts = Mapping[str, Future[Forecast]]  # by plan


@contextmanager
def forecasting(
    plans: Iterable[str], request: Request, chip: Chip, weights: Weights, limit: TimeLimit
) -> Iterator[Forecasts]:
    """Predict the plans' times in a second child, so that a second core does this while the rows run."""
    child = Child(partial(Forecaster, request, chip.card.name, weights.fp8, weights.int4), Progress(wait=limit.enforce))

    def forecast(plan: str) -> Forecast:
        limit.enforce()
        return child.call(Forecaster.forecast, plan, seconds=request.seconds(on_gpu=False))

    with child, ThreadPoolExecutor(1) as pool:
        try:
            yield {plan: pool.submit(forecast, plan) for plan in dict.fromkeys(plans)}
        finally:
            limit.use_up()  # nobody waits for the predictions that are left


def add_forecasts(
    comparison: Comparison, swaps: Sequence[Swap], coming: Forecasts, chip: Chip, stage: Callable[[str], None]
) -> None:
    """A row that fails gets no time. If a row's time cannot be predicted, a note says why."""
    forecasts: dict[str, Forecast] = {}
    reasons: dict[str, None] = {}

    def forecast(plan: str) -> Forecast:
        return forecasts.setdefault(plan, coming[plan].result())

    for row, swap in zip(comparison.rows, [None, *swaps], strict=True):
        if row.kernels in coming and not coming[row.kernels].done():
            stage(f"Predicting the time of {row.name}")
        try:
            if row.status != FAIL:
                enter(comparison, swap, forecast)
        except UserError as error:
            reasons[f"Some rows have no predicted time: {str(error).rstrip('.')}."] = None

    if forecasts:
        comparison.predicted_for = chip.card.name
        work = next(iter(forecasts.values())).work
        comparison.notes.append(
            f"Times are predicted, and not measured. They are for the {chip.card.name} on {work}, and count the "
            f"kernels' time only, as in a CUDA graph. {chip.source}"
        )
    comparison.notes += reasons


def enter(comparison: Comparison, swap: Swap | None, forecast: Callable[[str], Forecast]) -> None:
    """Enter the times of one swap's row and cells. Without a swap, the row is the baseline's."""
    row = next(row for row in comparison.rows if row.name == (swap.name if swap else "baseline"))
    ours, base = forecast(row.kernels), forecast(comparison.baseline)
    row.predicted_ms, row.predicted_tokens_per_s = ours.total_ms, ours.tokens_per_s
    if swap is None:
        return
    row.predicted_change_ms = ours.total_ms - base.total_ms
    control = forecast(swap.control) if swap.undone else base
    for cell in comparison.cells:
        place = cell.scope, cell.op
        if cell.predicted_ms is None and (place in swap.places or row is comparison.rows[-1]):
            cell.predicted_ms = ours.times.get(place)
            cell.baseline_predicted_ms = control.times.get(place) if cell.swapped else None
