"""Cut examples that carry their own times into periods."""

import numpy as np
import pandas as pd

from layerwatch.errors import unknown

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}

_FEWEST_EXAMPLES = 100
_MOST_PERIODS = 400


def require_period(name: str | None) -> None:
    if name is not None and name not in PERIODS:
        raise unknown("period", name, PERIODS)


def split_periods(times: pd.Series, name: str | None) -> list[tuple[str | None, np.ndarray]]:
    """Each period's time, and its rows in order of time. `times` are seconds since 1970.

    Without a `name`, the periods are the shortest that are not too many or too small. A row
    without a time stays after the row before it.
    """
    if times.isna().all():
        return [(None, np.arange(len(times)))]
    dates = pd.to_datetime(times.ffill().bfill().to_numpy(float), unit="s").to_series(
        range(len(times))
    )
    dates = dates.sort_values(kind="stable")
    if name is None and len(dates) < 2 * _FEWEST_EXAMPLES:
        return [(_written(dates.iloc[-1]), dates.index.to_numpy())]
    for code in [PERIODS[name]] if name else PERIODS.values():
        groups = dates.groupby(dates.dt.to_period(code))
        if groups.ngroups <= _MOST_PERIODS and groups.size().median() >= _FEWEST_EXAMPLES:
            break
    if groups.ngroups == 1:
        return [(_written(dates.iloc[-1]), dates.index.to_numpy())]
    return [(_written(some.iloc[0]), some.index.to_numpy()) for _, some in groups]


def _written(time: pd.Timestamp) -> str:
    return str(time.round("s").tz_localize("UTC").isoformat())
