"""Draws a table's chart with Matplotlib, as PNG and PDF."""

import atexit
import io
import shutil
import string
import tempfile
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from fontTools import subset
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.ticker import MaxNLocator

from gridwright.analysis.labels import NO_LLM
from gridwright.analysis.text import cell_text, printable
from gridwright.files import digest
from gridwright.tasks.tables import Bars, Boxes, Chart, Custom, HeatMap, Lines, Radar, Row, Scatter, Table, grouped

_WIDTH_IN, _ROW_IN, _DPI = 9.0, 0.36, 150
_BLUE, _GREY = "#2f6db5", "#9aa3ad"
_COLOURS = (
    *(_BLUE, "#e08a1e", "#c8453c", "#2a9d78", "#8562b5", "#5cb8dd", "#8c613c", "#e08fbf", "#a3ab2b", "#5b6570"),
    *("#a9c6ea", "#f5cd92", "#eea9a4", "#9edbc3", "#c9b8e4", "#173a63", "#7a2620", "#17573f", "#d8c2a8", "#c9ced4"),
)
_LONGEST_LABEL = 240
_FONT = "DejaVu Sans"  # Matplotlib ships it
_MARKERS = "osD^vPX"
_STYLE: Any = {
    "text.parse_math": False,  # labels are users' text
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}


class _Caption(string.Formatter):
    """A field with no format of its own reads as it does in the table."""

    def format_field(self, value: Any, format_spec: str) -> str:
        return format(value, format_spec) if format_spec else cell_text(value)


def render(table: Table, chart: Chart) -> dict[str, bytes]:
    """The chart's PNG and PDF bytes, by file suffix."""
    with (
        matplotlib.style.context(["default", _STYLE, {"font.family": [_latin_font(), _FONT]}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_WIDTH_IN, 4.0), dpi=_DPI, layout="constrained")
        figure.suptitle(table.title, x=0.01, ha="left", fontweight="bold")
        _draw(figure, chart, table.rows)
        if layout := figure.get_layout_engine():  # once, or saving each file would do it again
            layout.execute(figure)
            figure.set_layout_engine(None)
        images = {}
        for suffix in ("png", "pdf"):
            figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=_DPI)
            images[suffix] = buffer.getvalue()
        return images


@cache
def _latin_font() -> str:
    """Registers a copy of the font that has only the Latin-1 characters, and gives its name.

    Matplotlib reads the whole of a font for each PDF that embeds it, which is slow for a large one.
    Any other character still comes from the full font.
    """
    name, folder = f"{_FONT} Latin", tempfile.mkdtemp(prefix="gridwright-fonts-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = subset.Options(legacy_kern=True, name_IDs=["*"])
    options.drop_tables += ["GDEF", "GPOS", "GSUB", "MATH", "FFTM"]
    for weight, file in (("normal", "DejaVuSans.ttf"), ("bold", "DejaVuSans-Bold.ttf")):
        with subset.load_font(
            Path(matplotlib.get_data_path(), "fonts/ttf", file), options, dontLoadGlyphNames=True
        ) as font:
            subsetter = subset.Subsetter(options)
            subsetter.populate(unicodes=[*range(256), ord("\N{MINUS SIGN}")])
            subsetter.subset(font)
            font.save(path := Path(folder, file))
        fontManager.ttflist.append(FontEntry(fname=str(path), name=name, weight=weight, size="scalable"))
    # Few charts have italics, so those stay whole.
    italics = [each for each in fontManager.ttflist if each.name == _FONT and each.style != "normal"]
    fontManager.ttflist += [replace(each, name=name) for each in italics]
    return name


def _draw(figure: Figure, chart: Chart, rows: Sequence[Row]) -> None:
    match chart:
        case Bars():
            _bars(figure, chart, [row for row in rows if row[chart.value] is not None])
        case Lines() | Scatter():
            _points(figure, chart, rows)
        case Boxes():
            _boxes(figure, chart, rows)
        case HeatMap():
            _heat_map(figure, chart, rows)
        case Radar():
            _radar(figure, chart, rows)
        case Custom():
            chart.draw(figure, rows)


def _bars(figure: Figure, chart: Bars, rows: Sequence[Row]) -> None:
    series = grouped(rows, lambda row: row[chart.series] if chart.series else None)
    side_by_side = 1 if chart.stacked else len(series)
    axes, places = _rows_of(figure, [row[chart.category] for row in rows], max(side_by_side * 0.6, 1))
    ends, handles, height = np.zeros(len(places)), [], 0.7 / side_by_side
    for index, its in enumerate(series.values()):
        at = np.array([places[row[chart.category]] for row in its])
        values = np.array([row[chart.value] for row in its], float)
        shift = 0 if chart.stacked else (index - (len(series) - 1) / 2) * height
        colour = _colour(index) if chart.series else [_arm_colour(row[chart.category]) for row in its]
        handles.append(axes.barh(at + shift, values, height, left=ends[at], color=colour))
        if chart.stacked:
            ends[at] += values
        if chart.interval:
            low, high = (np.array([row[bound] for row in its], float) for bound in chart.interval)
            axes.errorbar(values, at + shift, xerr=[values - low, high - values], fmt="none", color="#222", capsize=3)
        for row, y in zip(its, at + shift, strict=True) if chart.caption else ():
            axes.text(
                1.015, y, _Caption().vformat(chart.caption, (), row), transform=axes.get_yaxis_transform(), va="center"
            )
    _label_x(axes, chart.value, [row[chart.value] for row in rows])
    if chart.series:
        _legend(figure, handles, list(series))


def _points(figure: Figure, chart: Lines | Scatter, rows: Sequence[Row]) -> None:
    columns = [chart.y, *chart.more_y] if isinstance(chart, Lines) else [chart.y]
    figure.set_figheight(1.2 + 2.8 * len(columns))
    series, handles = grouped(rows, lambda row: row[chart.series]), {}
    for axes, y in zip(figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0], columns, strict=True):
        for index, (name, its) in enumerate(series.items()):
            (handles[name],) = axes.plot(
                [row[chart.x] for row in its if row[y] is not None],
                [row[y] for row in its if row[y] is not None],
                color=_colour(index),
                marker=_MARKERS[index % len(_MARKERS)],
                markersize=4.5 if isinstance(chart, Lines) else 8,
                linestyle="none" if isinstance(chart, Scatter) else "--" if NO_LLM in str(name) else "-",
                alpha=0.85,
                clip_on=False,
                in_layout=False,
            )
        axes.set_ylabel(y)
        if _is_percentage(y, [row[y] or 0 for row in rows]):
            axes.set_ylim(0, 100)
        axes.grid(True)
    _label_x(axes, chart.x, [row[chart.x] for row in rows])
    if isinstance(chart, Scatter) and min(row[chart.x] for row in rows) >= 0:
        axes.set_xlim(0, 1.05 * max(row[chart.x] for row in rows) or 1)
    if isinstance(chart, Scatter) and chart.ringed:
        xs, ys = ([row[column] for row in rows if row[chart.ringed]] for column in (chart.x, chart.y))
        (handles[chart.ringed],) = axes.plot(xs, ys, "o", color="#222", markersize=15, fillstyle="none", clip_on=False)
    _legend(figure, list(handles.values()), list(handles))


def _boxes(figure: Figure, chart: Boxes, rows: Sequence[Row]) -> None:
    axes, places = _rows_of(figure, [row[chart.category] for row in rows])
    names = {"whislo": "min", "q1": "q1", "med": "median", "q3": "q3", "whishi": "max"}
    drawn = axes.bxp(
        [{name: row[column] for name, column in names.items()} for row in rows],
        positions=list(places.values()),
        widths=0.6,
        orientation="horizontal",
        showfliers=False,
        patch_artist=True,
        manage_ticks=False,
        medianprops={"color": "#111", "linewidth": 2},
    )
    for box, row in zip(drawn["boxes"], rows, strict=True):
        box.set_facecolor(_arm_colour(row[chart.category]))
    _label_x(axes, chart.label, [float(row["max"]) for row in rows])


def _heat_map(figure: Figure, chart: HeatMap, rows: Sequence[Row]) -> None:
    axes, places = _rows_of(figure, [row[chart.row] for row in rows])
    columns = {name: place for place, name in enumerate(dict.fromkeys(row[chart.column] for row in rows))}
    cells = np.full((len(places), len(columns)), np.nan)
    for row in rows:
        cells[places[row[chart.row]], columns[row[chart.column]]] = row[chart.value]
    known = cells[np.isfinite(cells)]
    low, high = known.min(initial=0), 100 if _is_percentage(chart.value, known.tolist()) else known.max(initial=0) or 1
    edges = (np.arange(size + 1) - 0.5 for size in cells.shape[::-1])
    mesh = axes.pcolormesh(*edges, cells, cmap="Blues", vmin=low, vmax=high, edgecolors="white", linewidth=1)
    for y, x in np.argwhere(np.isfinite(cells)):
        colour = "white" if cells[y, x] > low + 0.55 * (high - low) else "#222"
        axes.text(x, y, cell_text(float(cells[y, x])), ha="center", va="center", color=colour, in_layout=False)
    labels = [_label(name, max(70 // len(columns), 14)) for name in columns]
    slanted = sum(len(label.split("\n")[0]) for label in labels) > 60
    # A slanted label hangs down by its length as well, and would otherwise squeeze the cells out of the figure.
    drops_in = (0.16 * label.count("\n") + 0.05 * slanted * max(len(label.split("\n")[0]) - 14, 0) for label in labels)
    figure.set_figheight(figure.get_figheight() + max(drops_in))
    axes.set_xticks(range(len(columns)), labels, rotation=35 * slanted, ha="right" if slanted else "center")
    axes.set_xlabel(chart.column)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label=chart.value, aspect=4 + len(places), fraction=0.04)


def _radar(figure: Figure, chart: Radar, rows: Sequence[Row]) -> None:
    figure.set_figheight(5.0)
    axes, series = figure.add_subplot(projection="polar"), grouped(rows, lambda row: row[chart.series])
    spokes = list(dict.fromkeys(row[chart.axis] for row in rows))
    angles, handles = np.linspace(0, 2 * np.pi, len(spokes) + 1), []
    for index, its in enumerate(series.values()):
        by_spoke = {row[chart.axis]: row[chart.value] for row in its}
        values = np.array([by_spoke.get(spoke) for spoke in (*spokes, spokes[0])], float)
        handles += axes.plot(angles, values, color=_colour(index), marker="o", markersize=4)
        axes.fill(angles, np.nan_to_num(values), color=_colour(index), alpha=0.08)
    axes.set_xticks(angles[:-1], [_label(spoke, 16) for spoke in spokes])
    axes.tick_params(axis="x", pad=18)
    axes.set_ylim(0, 100 if _is_percentage(chart.value, [row[chart.value] or 0 for row in rows]) else None)
    axes.set_xlabel(chart.value)
    _legend(figure, handles, list(series))


def _rows_of(figure: Figure, categories: Sequence[Any], rows_each: float = 1) -> tuple[Axes, dict[Any, int]]:
    """Axes with the categories down the side, where long names have room."""
    places = {name: place for place, name in enumerate(dict.fromkeys(categories))}
    labels = [_label(name, 48) for name in places]
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    figure.set_figheight(1.3 + len(places) * max(_ROW_IN * rows_each, 0.19 * lines))
    axes = figure.add_subplot()
    axes.set_yticks(range(len(places)), labels)
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(True, axis="x")
    return axes, places


def _label_x(axes: Axes, column: str, values: Sequence[float]) -> None:
    axes.set_xlabel(column)
    if _is_percentage(column, values):
        axes.set_xlim(0, 100.5)
    elif all(isinstance(value, int) for value in values):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _legend(figure: Figure, handles: Sequence[Any], names: Sequence[Any]) -> None:
    labels = [_label(name, 56) for name in names]
    lines = [line for label in labels for line in label.split("\n")]
    columns = max(min(130 // (max(map(len, lines), default=0) + 8), len(labels)), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(lines) // columns))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def _label(name: Any, width: int) -> str:
    """Wraps a name. One too long for any chart loses its middle, and gains a hash that keeps it distinct."""
    text = " ".join(printable(str(name)).split()).replace(NO_LLM, NO_LLM.replace(" ", "\u00a0"))
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]} ...{digest(text)[:6]}... {text[-_LONGEST_LABEL // 3 :]}"
    return textwrap.fill(text, max(width, len(text) // 4), break_on_hyphens=False)


def _is_percentage(column: str, values: Sequence[float]) -> bool:
    return column.endswith("(%)") and all(0 <= value <= 100 for value in values)


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _arm_colour(name: Any) -> str:
    return _GREY if NO_LLM in str(name) else _BLUE
