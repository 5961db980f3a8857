"""Curves and the confusion matrix."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from ..errors import InputError
from ..evaluation.scoring import RECALLS, SCORES, Report, class_mean
from ..outputs import OutputFolder
from .fonts import font_for, legible

MOST_NAMED_CLASSES = 20


@contextmanager
def figure(path: Path, width: float, height: float, out: OutputFolder | None = None) -> Iterator[Figure]:
    """Give a figure that is saved to `path` at the end. That lies under `out`, or by default directly in its folder."""
    with rc_context({"text.parse_math": False}):  # a "$" in a class's name is a dollar sign
        yield (drawing := Figure((width, height), dpi=120, layout="constrained"))
        for text in drawing.findobj(Text):
            if not text.get_text().isascii():
                text.set_fontproperties(FontProperties(fname=font_for(text.get_text()), size=text.get_fontsize()))
        with (out or OutputFolder(path.parent)).writing(path) as scratch:
            drawing.savefig(scratch)


def _plot_curves(
    out: OutputFolder, name: str, x: np.ndarray, curves: np.ndarray, names: Sequence[str], overall: str, **labels: str
) -> None:
    shown = np.flatnonzero(~np.isnan(curves).all(1))
    colours = colormaps["tab10" if len(names) <= 10 else "tab20"]
    with figure(out.path / "curves" / f"{name}.png", 7.5, 4.5, out) as drawing:
        axes = drawing.add_subplot(xlim=(0, 1), ylim=(0, 1.01), **labels)
        lines = [axes.plot(x, curves[k], linewidth=1, color=colours(k % colours.N))[0] for k in shown]
        mean = axes.plot(x, np.where(np.isnan(curves).all(0), np.nan, class_mean(curves)), "black", linewidth=2.5)
        named = len(shown) if len(shown) <= MOST_NAMED_CLASSES else 0
        drawing.legend(
            mean + lines[:named], [overall, *(names[k] for k in shown[:named])], loc="outside right upper", fontsize=8
        )
        axes.grid(alpha=0.3)


def _plot_confusion(counts: np.ndarray, names: Sequence[str], title: str, out: OutputFolder) -> None:
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    side = min(4 + 0.35 * len(names), 16)
    with figure(out.path / "curves/confusion.png", side, side, out) as drawing:
        axes = drawing.add_subplot(xlabel="Predicted", ylabel="True", title=title)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        if len(names) <= 5 * MOST_NAMED_CLASSES:
            axes.set_xticks(range(len(names)), names, rotation=60, ha="right", fontsize=8)
            axes.set_yticks(range(len(names)), names, fontsize=8)
            for row, column in zip(*counts.nonzero(), strict=True):
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)


def plot_report(report: Report, out: OutputFolder) -> None:
    """Draw curves/confusion.png, and for a detector pr.png, precision.png, recall.png and f1.png beside it."""
    metrics = report.metrics
    classes = list(map(legible, report.classes))
    if not report.curves:
        _plot_confusion(report.confusion, classes, "Shaded by row", out)
        return
    key, overall = ("pd", "Pd") if "pd" in metrics else ("AP50", "mAP50")
    names = [f"{legible(name)} {metrics[f'{key}/{name}'] or 0:.3f}" for name in report.classes]
    overall += f" {metrics.get('pd', metrics.get('mAP50')) or 0:.3f}"
    _plot_curves(out, "pr", RECALLS, report.curves["pr"], names, overall, xlabel="Recall", ylabel="Precision")
    for name in ("precision", "recall", "f1"):
        overall = f"mean {metrics[f'best_{name}']:.3f} at {metrics['best_score_thr']:g}"
        labels = dict(xlabel="Score threshold", ylabel=name.capitalize())
        _plot_curves(out, name, SCORES, report.curves[name], classes, overall, **labels)
    title = f"Scores from {metrics['score_thr']:g}; shaded by row"
    _plot_confusion(report.confusion, [*classes, "background"], title, out)


def has_history(work_dir: Path) -> bool:
    return any(work_dir.glob("*/vis_data/scalars.json"))


def _history(work_dir: Path) -> list[dict[str, Any]]:
    """A run's logged values. Steps that were lost in a crash and run again count once."""
    history: list[dict[str, Any]] = []
    for file in sorted(work_dir.glob("*/vis_data/scalars.json")):
        if records := [json.loads(line) for line in file.read_text("utf-8").splitlines() if line.endswith("}")]:
            history = [record for record in history if record["step"] < records[0]["step"]] + records
    if not history:
        raise InputError(f"{work_dir} holds no training log.")
    return history


def plot_runs(work_dirs: Sequence[Path], path: Path, against: str = "step", out: OutputFolder | None = None) -> None:
    """Loss and scores against "step" or "minutes", with a line for each run."""
    histories = [_history(work_dir) for work_dir in work_dirs]
    classifier = any("accuracy" in record for record in histories[0])
    titles = dict(accuracy="Accuracy", f1="F1") if classifier else dict(mAP50="mAP50", mAP="mAP50-95")
    if any("pd" in record for record in histories[0]):
        titles = dict(pd="Pd", f1="F1")
    with figure(path, 12, 4, out) as drawing:
        for axes, (key, title) in zip(drawing.subplots(1, 3), dict(loss="Loss", **titles).items(), strict=True):
            for history in histories:
                points = np.array(
                    [(record[against], record[key]) for record in history if {key, against} <= record.keys()]
                ).reshape(-1, 2)
                axes.plot(*points.T, marker="" if key == "loss" and len(points) > 1 else "o")
            axes.set(xlabel=against.capitalize(), title=title, xlim=(0, None), ylim=(0, None if key == "loss" else 1))
            axes.grid(alpha=0.3)
        names = [legible(str(work_dir)) for work_dir in work_dirs]
        drawing.legend(axes.lines, names, loc="outside lower center", ncols=min(len(work_dirs), 4))


def plot_heat_maps(image: np.ndarray, maps: dict[str, np.ndarray], extent: tuple[float, float], path: Path) -> None:
    """The RGB `image`, then each map over it. The maps cover `extent`, a width and height that include any padding."""
    height, width = image.shape[:2]
    with figure(path, 4 * (len(maps) + 1), min(4 * height / width, 12) + 0.4) as drawing:
        for axes, (title, heat) in zip(
            drawing.subplots(1, len(maps) + 1), {"Image": None, **maps}.items(), strict=True
        ):
            axes.imshow(image, extent=(0, width, height, 0))
            if heat is not None:
                axes.imshow(heat, "inferno", alpha=0.7, extent=(0, extent[0], extent[1], 0), interpolation="bilinear")
            axes.set(title=title, xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
