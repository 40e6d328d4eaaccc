"""What a prediction says. docs/profile.md defines each field."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hw_kernels.errors import UnavailableError

if TYPE_CHECKING:
    from hw_course.profile.work import LaunchWork


class Unpredictable(UnavailableError):
    """The predictor cannot follow this launcher. The message says why."""


@dataclass
class PredictedLaunch:
    kernel: str
    time_us: float
    limit: str
    seen: str  # what shows that this is the limit
    remedy: str
    time_after_us: float  # if the remedy does all that it can
    dependent: bool = False
    # The rest is known only of a Triton kernel.
    line: str | None = None
    source: str | None = None
    grid: list[int] | None = None
    warps: int | None = None
    registers: int | None = None
    spilled_bytes: int | None = None
    shared_bytes: int | None = None
    tensor_cores: bool | None = None
    picture: list[str] = field(default_factory=list)
    work: "LaunchWork | None" = field(default=None, repr=False)


@dataclass
class Prediction:
    """The predicted time of one call, in a CUDA graph, on inputs that are not in the card's cache."""

    card: str
    launches: list[PredictedLaunch]
    doubts: list[str] = field(default_factory=list)  # reasons why this prediction may be wrong

    @property
    def time_us(self) -> float:
        return sum(launch.time_us for launch in self.launches)

    @property
    def limit(self) -> str:
        """The limit of the launches that take the most time together."""
        times = Counter[str]()
        for launch in self.launches:
            times[launch.limit] += launch.time_us  # type: ignore[assignment]
        return times.most_common(1)[0][0]

    @property
    def worst(self) -> PredictedLaunch:
        """The longest of the launches that have this limit."""
        return max((launch for launch in self.launches if launch.limit == self.limit), key=lambda each: each.time_us)

    def __str__(self) -> str:
        headline = f"Predicted for the {self.card}: {self.time_us:,.1f} µs, limited by {self.limit}."
        return " ".join([headline, *self.doubts])
