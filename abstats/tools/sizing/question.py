"""What `abstats plan` is asked."""

from dataclasses import dataclass
from numbers import Integral

from abstats import limits
from abstats.errors import AbstatsError


@dataclass(frozen=True)
class Question:
    """Exactly one of `lift` and `days` is given, and the other is the answer."""

    metric: str
    lift: float | None = None
    days: int | None = None
    experiment: str | None = None
    traffic: str | None = None  # a source whose rows stand for exposures
    power: float = 0.8
    variants: int | None = None
    most_units: int = 1_000_000
    cluster: str | None = None  # the column to randomise, if not the experiment's own
    where: str | None = None  # a condition on the exposures, or on the rows of `traffic`
    traffic_share: float = 1  # of the units that are left, or of their clusters

    def __post_init__(self) -> None:
        lift, share = self.lift, self.traffic_share
        if (lift is None) == (self.days is None):
            raise AbstatsError("Pass exactly one of --lift and --days.")
        if lift is not None and not (-1 < lift <= 100 and lift != 0):
            raise AbstatsError(f"--lift: {lift:g} is not a lift to detect. For +2%, write 0.02.")
        if not 0.5 <= self.power < 1:
            raise AbstatsError(
                f"--power: must be from 0.5 to below 1, such as 0.8, not {self.power:g}."
            )
        if not 0 < share <= 1:
            raise AbstatsError(f"--traffic-share: {share:g} is not a share. For 20%, write 0.2.")
        if self.experiment is not None and self.traffic is not None:
            raise AbstatsError("Pass at most one of --experiment and --traffic.")
        for flag, value, allowed in (
            ("--days", self.days, range(1, limits.DAYS + 1)),
            ("--variants", self.variants, range(2, limits.VARIANTS + 1)),
        ):
            if value is not None and not (isinstance(value, Integral) and value in allowed):
                raise AbstatsError(f"{flag}: must be from {allowed[0]} to {allowed[-1]:,}.")
        if self.most_units < 1000:
            raise AbstatsError("--max-units: must be at least 1,000.")
