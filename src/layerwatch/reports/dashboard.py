"""Draw a history as one page, with Plotly's library inside it."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from layerwatch.reports.pages import render

Period = Mapping[str, Any]
Trace = dict[str, Any]

_BLUE, _RED, _GREEN, _GREY = "#2f6fb2", "#c0392b", "#1e8449", "#556170"
_HEAT = [[0, "#f1f4f8"], [0.15, "#f1f4f8"], [0.25, "#ffd8a8"], [0.6, "#f76707"], [1, "#8f1d0b"]]
_MOST_ROWS, _MOST_MARKED, _MOST_SHIFTS = 24, 200, 15
_PANEL, _ROW, _GAP = 100, 18, 44
_FEWEST_IN_SEGMENT = 10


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
        library=get_plotlyjs() if periods else "",
        figure=_figure(periods, promotions) if periods else None,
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


def _times(periods: Sequence[Period]) -> list[str]:
    """In UTC. Periods of one second are moved apart, since a heat map needs distinct times."""
    times = pd.to_datetime([one["time"] for one in periods], utc=True).tz_localize(None).to_series()
    turns = times.groupby(level=0)
    apart = pd.to_timedelta(1000 * turns.cumcount() // turns.transform("size"), "ms")
    return list(np.datetime_as_string(times.to_numpy() + apart.to_numpy(), "ms"))


def _figure(periods: Sequence[Period], promotions: Sequence[Period]) -> dict[str, Any]:
    """Panels above one another, which share the axis of time. Every trace has every period."""
    times = _times(periods)

    def line(key: str, name: str, colour: str = _BLUE, **more: Any) -> Trace:
        values = [None if (x := one.get(key)) is None else round(x, 4) for one in periods]
        mode = "lines+markers" if len(periods) <= _MOST_MARKED else "lines"
        return {
            "y": values,
            "name": name,
            "mode": mode,
            "line": {"color": colour, "width": 1.5},
        } | more

    alarms = [1 if one["shifted"] else None for one in periods]
    marks = {"y": alarms, "name": "alarm", "mode": "markers", "marker": {"color": _RED, "size": 9}}
    from_zero = {"rangemode": "tozero"}
    panels: list[tuple[str, list[Trace], dict[str, Any]]] = [
        ("Examples", [line("examples", "examples", fill="tozeroy")], from_zero),
        (
            "Evidence: 1 is an alarm",
            [line("evidence", "evidence"), marks],
            {"range": [-0.05, 1.12]},
        ),
        ("Effect, in standard deviations", [line("effect", "effect")], from_zero),
    ]
    if any(one.get("estimated_accuracy") or one["labelled"] for one in periods):
        truth = line("true_accuracy", "true", _GREEN, connectgaps=True)
        title = f"Accuracy: <span style='color:{_BLUE}'>estimated</span>"
        title += f" and <span style='color:{_GREEN}'>true</span>" * any(
            x["labelled"] for x in periods
        )
        panels.append(
            (title, [line("estimated_accuracy", "estimated"), truth], {"tickformat": ".0%"})
        )
    if any(one.get("estimated_error") for one in periods):
        panels.append(
            ("Estimated mean absolute error", [line("estimated_error", "error")], from_zero)
        )
    sources = [one.get("sources", {}) for one in periods]
    shares = [
        {
            name: round(10 * unusual / size, 1)
            for name, (size, unusual) in segments
            if size >= _FEWEST_IN_SEGMENT
        }
        for segments in (one.get("segments", {}).items() for one in periods)
    ]
    names = {
        "type": "category",
        "autorange": "reversed",
        "dtick": 1,
        "automargin": True,
        "showgrid": False,
    }
    if any(sources):
        panels.append(
            ("Where it shows: evidence, from pale to 10", [_heat(sources, 1, " of 10")], names)
        )
    if any(shares):
        panels.append(
            ("By segment: the share of unusual examples", [_heat(shares, 10, "%")], names)
        )
    return _stacked(panels, times, _markers(periods, times, promotions))


def _heat(cells: Sequence[Mapping[str, float]], unit: float, suffix: str) -> Trace:
    """The rows that were ever strongest, in their first order."""
    peaks: dict[str, float] = {}
    for own in cells:
        peaks |= {name: value for name, value in own.items() if value >= peaks.get(name, 0)}
    strongest = set(sorted(peaks, key=lambda name: -peaks[name])[:_MOST_ROWS])
    names = [name for name in peaks if name in strongest]
    return {
        "type": "heatmap",
        # Plotly reads a label as HTML.
        "y": [html.escape(name, quote=False) for name in names],
        "z": [[own.get(name) and round(unit * own[name], 1) for own in cells] for name in names],
        "zmin": 0,
        "zmax": 10 * unit,
        "colorscale": _HEAT,
        "showscale": False,
        "hoverongaps": False,
        "hovertemplate": f"%{{x}}<br>%{{y}}: %{{z}}{suffix}<extra></extra>",
    }


def _markers(
    periods: Sequence[Period], times: list[str], promotions: Sequence[Period]
) -> list[Trace]:
    """A promotion stands after the last period that was checked before it, even in a replay."""
    found = []
    for entry in (one for one in promotions if one["reason"] != "the first version"):
        earlier = [at for at, one in enumerate(periods) if one["checked"] <= entry["time"]]
        at = earlier[-1] if earlier else 0
        here, after = (pd.Timestamp(times[min(one, len(times) - 1)]) for one in (at, at + 1))
        own = pd.Timestamp(entry["time"]).tz_localize(None)
        time = (
            own
            if here < own < max(after, here + timedelta(hours=1) * (after == here))
            else here + (after - here) / 2
        )
        word = "rollback" if entry["reason"] == "rolled back" else "promotion"
        found.append({"x": time.isoformat(), "word": word})
    return found


def _stacked(
    panels: Sequence[tuple[str, list[Trace], dict[str, Any]]],
    times: list[str],
    markers: list[Trace],
) -> dict[str, Any]:
    heights = [max(2, len(one[0]["z"])) * _ROW if "z" in one[0] else _PANEL for _, one, _ in panels]
    total, above, data, labels = sum(heights) + _GAP * len(heights), 0, [], []
    layout: dict[str, Any] = {"height": total + 60, "showlegend": False, "hovermode": "closest"}
    layout |= {"margin": {"t": 10, "b": 50, "l": 60, "r": 20}, "hoverdistance": 100}
    for at, ((title, traces, axis), height) in enumerate(zip(panels, heights, strict=True), 1):
        above += _GAP + height
        low, high, number = 1 - above / total, 1 - (above - height) / total, str(at) * (at > 1)
        layout[f"yaxis{number}"] = {"domain": [max(0, low), high], "fixedrange": True, **axis}
        data += [trace | {"yaxis": f"y{number}"} for trace in traces]
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": high, "xanchor": "left"}
        labels.append({"text": f"<b>{title}</b>", "yanchor": "bottom", "showarrow": False, **place})
    layout["xaxis"] = {"type": "date", "anchor": f"y{len(panels)}", "title": {"text": "Time (UTC)"}}
    layout["shapes"] = []
    for marker in markers:
        colour, x = _GREEN if marker["word"] == "promotion" else _GREY, marker["x"]
        top = 1 - _GAP / total / (4 if marker["word"] == "promotion" else 1.5)
        place = {"yref": "paper", "x": x, "y": top, "xanchor": "right", "font": {"color": colour}}
        labels.append({"text": marker["word"], "showarrow": False, **place})
        ends = {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
        layout["shapes"].append({"type": "line", "line": {"color": colour, "dash": "dot"}, **ends})
    return {"data": data, "layout": layout | {"annotations": labels}, "times": times}


def _segment_totals(periods: Sequence[Period]) -> list[tuple[str, int, float, float | None]]:
    """Each segment's examples, and its share of unusual ones: overall, and in the last period."""
    sizes, unusual = Counter[str](), Counter[str]()
    for name, (size, count) in (x for one in periods for x in one.get("segments", {}).items()):
        sizes[name] += size
        unusual[name] += count
    last = periods[-1].get("segments", {}) if periods else {}
    return [
        (name, size, unusual[name] / size, last[name][1] / last[name][0] if name in last else None)
        for name, size in sizes.most_common(_MOST_ROWS)
    ]
