"""A history as one page, with the library that draws its charts inside it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from layerwatch.reports.pages import render
from layerwatch.reports.timelines import Period, charts, library, milliseconds

_MOST_SHIFTS, _MOST_SEGMENTS = 15, 24


def dashboard_page(
    periods: Sequence[Period],
    promotions: Sequence[Period],
    status: Mapping[str, Any],
    pages: Mapping[int, str],
    served: bool,
) -> str:
    """`pages` has the HTML of some periods' results, by their place."""
    brief = [
        [
            one["time"],
            one.get("summary") or _old_summary(one),
            one.get("report") or one.get("result"),
        ]
        for one in periods
    ]
    starts = [
        at
        for at, one in enumerate(periods)
        if one["shifted"] and not (at and periods[at - 1]["shifted"])
    ]
    return render(
        "dashboard.html",
        library=library() if periods else "",
        charts=charts(periods, promotions) if periods else None,
        times=milliseconds(periods).tolist() if periods else [],
        periods=periods,
        brief=brief,
        starts=starts[::-1][:_MOST_SHIFTS],
        promotions=promotions,
        segments=_segment_totals(periods),
        status=status,
        pages=pages,
        served=served,
    )


def _old_summary(period: Period) -> str:
    verdict = "Shift" if period["shifted"] else "No shift"
    return f"{verdict} detected in {period['examples']:,} examples"


def _segment_totals(periods: Sequence[Period]) -> list[tuple[str, int, float, float | None]]:
    """Each segment's examples, and its share of unusual ones: overall, and in the last period."""
    sizes, unusual = Counter[str](), Counter[str]()
    for name, (size, count) in (x for one in periods for x in one.get("segments", {}).items()):
        sizes[name] += size
        unusual[name] += count
    last = periods[-1].get("segments", {}) if periods else {}
    return [
        (name, size, unusual[name] / size, last[name][1] / last[name][0] if name in last else None)
        for name, size in sizes.most_common(_MOST_SEGMENTS)
    ]
