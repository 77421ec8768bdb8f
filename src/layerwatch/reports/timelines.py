"""Draw a history's periods with Bokeh, as panels that share their axis of time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from bokeh import models
from bokeh.embed import json_item
from bokeh.layouts import gridplot
from bokeh.palettes import Oranges256
from bokeh.plotting import figure
from bokeh.resources import Resources
from bokeh.transform import linear_cmap

Period = Mapping[str, Any]

_BLUE, _RED, _GREEN, _GREY = "#2f6fb2", "#c0392b", "#1e8449", "#556170"
_HEAT = Oranges256[::-1][30:]
_FEWEST_ROWS, _MOST_ROWS, _MOST_MARKED = 8, 24, 200
_PANEL, _ROW = 95, 17
# Fainter cells are left blank, which keeps a long history small.
_FAINT, _CLEAR = 0.15, 0.2
_FEWEST_IN_SEGMENT = 10
_HOUR = 3_600_000


def library() -> str:
    return "\n".join(Resources("inline", components=["bokeh"]).js_raw)


def milliseconds(periods: Sequence[Period]) -> np.ndarray:
    """Periods of one second are moved apart, so that each can be clicked."""
    times = pd.to_datetime([one["time"] for one in periods], utc=True).as_unit("ms").asi8
    turns = pd.Series(times).groupby(times)
    return np.asarray(times + 1000 * turns.cumcount() // turns.transform("size"), float)


def charts(periods: Sequence[Period], promotions: Sequence[Period]) -> Any:
    """For `Bokeh.embed.embed_item`. A click calls the page's own `choose` with its time."""
    timeline = _Timeline(periods)
    timeline.lines("Examples", {"examples": _BLUE}, "0,0")
    evidence = timeline.lines("Evidence: 1 is an alarm", {"evidence": _BLUE}, "0.0", top=1.1)
    alarms = timeline.times[[one["shifted"] for one in periods]]
    evidence.scatter(alarms, np.ones(len(alarms)), size=8, color=_RED)
    timeline.lines("Effect, in standard deviations", {"effect": _BLUE}, "0.00")
    if timeline.has("estimated_accuracy") or timeline.has("true_accuracy"):
        colours = {"estimated_accuracy": _BLUE, "true_accuracy": _GREEN}
        timeline.lines(
            "Accuracy: estimated in blue, and true in green", colours, "0.0%", zero=False
        )
    if timeline.has("estimated_error"):
        timeline.lines("Estimated mean absolute error", {"estimated_error": _BLUE}, "0.000")
    evidences = [one.get("sources", {}) for one in periods]
    timeline.heat("Where it shows: evidence, darkest at 10", evidences, 10, "0.0")
    shares = [
        {name: odd / size for name, (size, odd) in own.items() if size >= _FEWEST_IN_SEGMENT}
        for own in (one.get("segments", {}) for one in periods)
    ]
    timeline.heat("By segment: the share of unusual examples", shares, 1, "0%")
    for entry in (one for one in promotions if one["reason"] != "the first version"):
        timeline.mark(
            entry["time"], "rollback" if entry["reason"] == "rolled back" else "promotion"
        )
    timeline.panels[-1].xaxis.visible = True
    panels = [[panel] for panel in timeline.panels]
    return json_item(gridplot(panels, sizing_mode="stretch_width", toolbar_location=None))


class _Timeline:
    def __init__(self, periods: Sequence[Period]) -> None:
        self._periods, self.times = periods, milliseconds(periods)
        gaps = np.diff(self.times)
        # A period reaches the next, unless a long silence lies between them.
        usual = float(np.median(gaps)) if len(gaps) else _HOUR
        self._widths = np.minimum(np.append(gaps, usual), 2 * usual)
        margin = max(usual, (self.times[-1] - self.times[0]) / 100)
        self._range = models.Range1d(self.times[0] - margin, self.times[-1] + margin)
        self.panels: list[Any] = []

    def has(self, key: str) -> bool:
        return any(one.get(key) is not None for one in self._periods)

    def _panel(self, title: str, height: int, **more: Any) -> Any:
        zoom = models.BoxZoomTool(dimensions="width")
        panel = figure(
            title=title,
            frame_height=height,
            x_axis_type="datetime",
            x_range=self._range,
            tools=[zoom],
            toolbar_location=None,
            **more,
        )
        panel.xaxis.visible, panel.yaxis.minor_tick_line_color = False, None
        panel.js_on_event("tap", models.CustomJS(code="choose(cb_obj.x)"))
        ends = {"range": self._range, "start": self._range.start, "end": self._range.end}
        panel.js_on_event("doubletap", models.CustomJS(args=ends, code="range.setv({start, end})"))
        self.panels.append(panel)
        return panel

    def _hover(self, panel: Any, drawn: Any, tips: list[tuple[str, str]], mode: str) -> None:
        tips = [("time", "@time{%F %H:%M}"), *tips]
        panel.add_tools(
            models.HoverTool(
                renderers=[drawn], tooltips=tips, formatters={"@time": "datetime"}, mode=mode
            )
        )

    def lines(
        self, title: str, colours: dict[str, str], form: str, top: float = 0, zero: bool = True
    ) -> Any:
        values = {key: np.array([one.get(key) for one in self._periods], "f4") for key in colours}
        highest = max(float(np.nanmax(one, initial=0.1)) for one in values.values())
        top = top or 1.1 * highest
        panel = self._panel(title, _PANEL, **({"y_range": (-0.05 * top, top)} if zero else {}))
        panel.yaxis.formatter = models.NumeralTickFormatter(format=form)
        panel.yaxis.ticker.desired_num_ticks = 3
        for key, colour in colours.items():
            known = np.isfinite(values[key])
            source = models.ColumnDataSource(
                {"time": self.times[known], "value": values[key][known]}
            )
            drawn = panel.line("time", "value", source=source, color=colour, line_width=1.5)
            self._hover(panel, drawn, [(key.replace("_", " "), f"@value{{{form}}}")], "vline")
            if known.sum() <= _MOST_MARKED:
                panel.scatter("time", "value", source=source, color=colour, size=5)
        return panel

    def heat(self, title: str, cells: Sequence[Mapping[str, float]], top: float, form: str) -> None:
        """The rows that were ever strongest, in their first order."""
        if (table := pd.DataFrame(list(cells), dtype=float)).empty:
            return
        peaks = table.max()
        count = min(_MOST_ROWS, max(_FEWEST_ROWS, int((peaks >= _CLEAR * top).sum())))
        table = table.loc[:, table.columns.isin(peaks.nlargest(count).index)]
        at, row = np.nonzero(table.to_numpy() >= _FAINT * top)
        names, values = [*table.columns], table.to_numpy()[at, row]
        panel = self._panel(title, _ROW * max(2, len(names)), y_range=names[::-1])
        panel.background_fill_color, panel.ygrid.grid_line_color = "#f1f4f8", None
        data = {"time": self.times[at], "width": self._widths[at], "value": values}
        source = models.ColumnDataSource(data | {"name": [names[one] for one in row]})
        colour = linear_cmap("value", _HEAT, 0, top)
        # The outline keeps an hour visible in a year.
        drawn = panel.rect(
            "time", "name", "width", 0.9, source=source, color=colour, line_width=1.5
        )
        self._hover(panel, drawn, [("name", "@name"), ("value", f"@value{{{form}}}")], "mouse")

    def mark(self, time: str, word: str) -> None:
        """After the last period that was checked before that time, even in a replay."""
        earlier = [at for at, one in enumerate(self._periods) if one["checked"] <= time]
        at = earlier[-1] if earlier else 0
        place, colour = (
            self.times[at] + self._widths[at] / 2,
            _GREEN if word == "promotion" else _GREY,
        )
        for panel in self.panels:
            panel.add_layout(
                models.Span(
                    location=place, dimension="height", line_color=colour, line_dash="dashed"
                )
            )
        height = _PANEL * (0.2 if word == "rollback" else 0.45)
        style: dict[str, Any] = {
            "text_color": colour,
            "text_font_size": "12px",
            "text_align": "right",
        }
        self.panels[0].add_layout(
            models.Label(x=place, y=height, y_units="screen", x_offset=-4, text=word, **style)
        )
