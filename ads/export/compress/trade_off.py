"""Draws the time and the accuracy of every candidate of a search."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from ads.export.compress.candidates import Candidate
from ads.heads.registry import heads_of
from ads.spec.origin import Budget

_COLOURS = {True: "#174ea6", False: "#9aa0a6"}
_LIMIT = {"color": "#c5221f", "linestyle": "--", "linewidth": 1}


def draw_trade_off(tried: Sequence[Candidate], admitted: Sequence[Candidate], budgets: Mapping[str, Budget]) -> bytes:
    """Return a PNG with one row for each head: its mean on the left, and its worst class on the right."""
    first = tried[0]
    heads = heads_of(first.file.card)
    figure = Figure(figsize=(11, 4.2 * len(heads) + 0.16 * len(tried)), layout="constrained")
    figure.suptitle(f"The candidates on {first.record.runtime}, before tuning. The blue ones meet the limit.")
    for (name, head), row in zip(heads.items(), figure.subplots(len(heads), 2, squeeze=False), strict=True):
        metric = head.accuracy_type.metric
        for number, candidate in enumerate(tried, start=1):
            cost = candidate.verdict.costs.get(name) if candidate.verdict else None
            drops = (cost.judged_mean, max(cost.judged_classes.values(), default=0.0)) if cost else (0.0, 0.0)
            for axes, drop in zip(row, drops, strict=True):
                point = (candidate.time_ms, -100 * drop)
                axes.scatter(*point, s=130, color=_COLOURS[candidate in admitted], edgecolors="white")
                axes.annotate(str(number), point, ha="center", va="center", color="white", fontsize=8)
        titles = (f"change in {metric.mean}, points", f"change in the worst class's {metric.name}, points")
        for axes, title, limit in zip(row, titles, (budgets[name].overall, budgets[name].each_class), strict=True):
            axes.axhline(-100 * limit, label="budget", **_LIMIT)
            if first.record.deadline_ms is not None:
                axes.axvline(first.record.deadline_ms, label="deadline", **{**_LIMIT, "linestyle": ":"})
            axes.set(xlabel="median ms from frame to result", ylabel=head.about(title))
            axes.set_xlim(0, 1.15 * max(each.time_ms for each in tried))
            axes.legend(loc="lower right")
    key = [f"{number}: {each.title}, {each.time_ms:.1f} ms" for number, each in enumerate(tried, start=1)]
    figure.supxlabel("\n".join(key), x=0.06, ha="left", fontsize=9)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
