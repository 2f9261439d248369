"""Works out what INT8 may cost each head, from the options and the description."""

from collections.abc import Collection

from ads.base.arguments import POINTS, option
from ads.export.request import Request
from ads.heads.registry import Heads
from ads.measure.budget import OTHERS, class_table
from ads.spec.origin import Budget


def budgets_for(request: Request, heads: Heads) -> dict[str, Budget]:
    """An option wins over the description. A class that an option names is bounded in each head that has it."""
    all_classes = dict.fromkeys(name for head in heads.values() for name in head.labels.names)
    from_options = _class_points(request.max_class_drop, all_classes, option("max_class_drop"))
    max_drops = request.given(("max_miou_drop", "max_ap_drop"))
    has_one_metric = len({head.accuracy_type.metric.drop_option for head in heads.values()}) == 1
    budgets = {}
    for name, head in heads.items():
        described = request.description.of_head(name)
        max_drop = max_drops.get(head.accuracy_type.metric.drop_option)
        if max_drop is None and has_one_metric:  # Then either option can only mean this metric.
            max_drop = next(iter(max_drops.values()), None)
        if max_drop is None:
            max_drop = described.max_drop
        place = f"{request.describe}, [heads.{name}]"
        points = _class_points(described.max_class_drop, head.labels.names, place) | from_options
        budgets[name] = Budget(
            Budget.overall if max_drop is None else max_drop / 100,
            points[OTHERS] / 100 if OTHERS in points else Budget.each_class,
            {label: points[label] / 100 for label in points if label in head.labels.names},
        )
    return budgets


def _class_points(given: object, classes: Collection[str], place: str) -> dict[str, float]:
    return {} if given is None else class_table(given, classes, POINTS, place, "a budget")
