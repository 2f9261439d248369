"""The plots of the README and of the performance page."""

from matplotlib.figure import Figure

_BARS = {"stock": "#9aa0a6", "default": "#7fb2e5", "tuned": "#174ea6"}
_TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


def draw(results, title, path):
    """`results` has, for each network, the milliseconds by label and runtime."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (runtime, name) in zip(panels, _TITLES.items(), strict=True):
        for place, (label, colour) in enumerate(_BARS.items()):
            gains = [min(ms["stock", each] for each in _TITLES) / ms[label, runtime] for ms in results.values()]
            rows = [row + 0.27 * (place - 1) for row in range(len(results))]
            axes.bar_label(axes.barh(rows, gains, 0.27, color=colour, label=label), fmt="%.2f", padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.6)
        axes.set(title=name, xlabel="times as fast as the faster stock FP32 path")
        axes.margins(x=0.1)
    panels[0].set_yticks(range(len(results)), list(results))
    panels[0].invert_yaxis()
    panels[0].legend(loc="upper right")
    figure.savefig(path, dpi=90)


def draw_gains(gains, title, path):
    """`gains` has, by title and runtime, how many times as fast as its peer a file is, and the target for that."""
    figure = Figure(figsize=(9, 1.2 + 0.36 * len(gains)), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=10)
    axes = figure.subplots()
    rows = range(len(gains))
    reached, targets = zip(*gains.values(), strict=True)
    colours = [_BARS["tuned" if gain >= target else "stock"] for gain, target in gains.values()]
    axes.bar_label(axes.barh(rows, reached, 0.6, color=colours), fmt="%.2f", label_type="center", color="white")
    axes.scatter(targets, rows, marker="|", s=260, color="#c5221f", label="target", zorder=3)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.set_yticks(rows, [f"{name}, {_TITLES[runtime]}" for name, runtime in gains])
    axes.set_xlabel("times as fast as the best peer's INT8 (YOLO26n-sem: as Ultralytics, in FP32)")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=90)
