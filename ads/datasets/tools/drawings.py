"""Makes a dataset of masks or of boxes from what was drawn on each frame."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError, first_line
from ads.base.text import plain_name
from ads.datasets.class_file import VOID_NAMES, find_class_file, read_model_classes
from ads.datasets.dataset import Dataset, FrameFiles, Frames, Labelling, unlabelled_note
from ads.datasets.label_choice import LabelChoice, model_labels
from ads.datasets.label_types import BOX_LABELS, MASK_LABELS, LabelType
from ads.datasets.schemes import Row, Scheme
from ads.datasets.tools.shapes import Shape, as_boxes, as_mask
from ads.imaging.images import IGNORE, Frame, read_frame
from ads.spec.frame import Size
from ads.spec.kinds import BOXES_KIND, MASK_KIND
from ads.spec.labels import MAX_CLASSES

_BACKGROUND = "background"

_Convert = Callable[[Sequence[Shape], Size], Any]
"""It makes a mask or boxes of the shapes on a frame of that size."""


@dataclass(frozen=True)
class Drawing:
    """All that was drawn on one frame."""

    frame: Path
    source: Path
    """The file that it was read from."""
    shapes: Sequence[Shape]
    size: Size | None = None
    """That of the frame, if the file states it."""


@dataclass(frozen=True)
class Export:
    """All that a tool's export holds."""

    format: str
    splits: Mapping[str, Sequence[Drawing]]
    names: Sequence[str] = ()
    """The classes in the tool's order, if it lists them."""
    unlabelled: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """By split, the frames that nobody has labelled. They are left out."""
    read_picture: Callable[[Path], Frame] = read_frame
    """It reads the file that a drawing names as its `frame`."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn an error in the values of a shape into an `InputError` that names their file."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise InputError(f"A shape in {path} cannot be read: {first_line(error)}. Correct it.") from error


def dataset_of(root: Path, export: Export, choice: LabelChoice) -> Dataset:
    """Make a dataset of an export. It has boxes if those are asked for or are all that was drawn, and otherwise masks.

    Raises `InputError` if a shape has a class that the chosen classes lack.
    """
    shapes = [shape for drawings in export.splits.values() for drawing in drawings for shape in drawing.shapes]
    has_outlines = any(shape.kind != "box" for shape in shapes)
    label_type: LabelType = MASK_LABELS if has_outlines and choice.kind != BOXES_KIND else BOX_LABELS
    used = sorted({shape.label for shape in shapes if shape.label.lower() not in VOID_NAMES})
    scheme = _scheme(root, export, used, choice, has_background=label_type.kind == MASK_KIND)
    places = {plain_name(name): place for place, name in enumerate(scheme.labels.names)}
    unknown = [name for name in used if plain_name(name) not in places]
    if unknown:
        raise InputError(f"{root} has a {unknown[0]!r}, which {scheme.name} does not list. Add it there.")
    class_ids = {shape.label: places.get(plain_name(shape.label), IGNORE) for shape in shapes}

    if label_type.kind == MASK_KIND:
        convert: _Convert = partial(as_mask, class_ids=class_ids, background=places.get(_BACKGROUND, IGNORE))
    else:
        convert = partial(as_boxes, class_ids=class_ids, class_count=len(scheme.labels))
    labelling = Labelling(label_type, scheme.labels)
    splits = {split: partial(_open, root, export, split, labelling, convert) for split in export.splits}
    return Dataset(root, export.format, scheme, splits, label_type=label_type)


def _open(root: Path, export: Export, split: str, labelling: Labelling, convert: _Convert) -> Frames:
    drawings: dict[Path, Drawing] = {}
    problems = []
    for drawing in export.splits[split]:
        if not files.exists(drawing.frame):
            problems.append(f"{drawing.frame}, which {drawing.source} labels, is missing. Add it.")
        elif drawing.frame in drawings:
            problems.append(f"{drawing.source} labels {drawing.frame} a second time. Keep one of the two.")
        else:
            drawings[drawing.frame] = drawing

    def read_truth(frame: Path, size: Size) -> Any:
        drawing = drawings[frame]
        if drawing.size is not None and drawing.size != size:
            raise InputError(f"{frame} is {size}, and {drawing.source} says {drawing.size}. Was it resized or turned?")
        with reading(drawing.source):
            return convert(drawing.shapes, size)

    description = f"{root} ({split})"
    notes = unlabelled_note(description, export.unlabelled.get(split, ()), len(drawings), "were left out")
    return FrameFiles(description, sorted(drawings), labelling, read_truth, problems, notes, export.read_picture)


def _scheme(root: Path, export: Export, used: Sequence[str], choice: LabelChoice, has_background: bool) -> Scheme:
    """Choose the classes: those that were asked for, a class file's, the model's, or else the export's own.

    Shapes have names and no ids, so a model that has all the `used` names keeps its own order.
    """
    class_file = find_class_file(root)
    if choice.asked is not None:
        origin = choice.asked
        names = model_labels(choice.asked).names
    elif class_file is not None:
        origin = str(class_file)
        names = read_model_classes(class_file, fewest=1).names
    elif choice.model is not None and set(map(plain_name, used)) <= set(map(plain_name, choice.model.names)):
        return Scheme.of("the model's classes", map(Row, choice.model.names), void=None)
    else:
        origin = "the export"
        by_plain_name = {plain_name(name): name for name in (*export.names, *used)}
        names = _without_void(by_plain_name.values())
        if has_background and _BACKGROUND not in by_plain_name:
            names = (_BACKGROUND, *names)
    if has_background:
        names = _without_void(names)  # As in any class file for masks, `void` is no class.
    elif "_background_" in names:  # labelme's lists have it for boxes too.
        names = tuple(name for name in names if name != "_background_")
    if not 1 <= len(names) <= MAX_CLASSES:
        raise InputError(f"{root} has {len(names)} classes. It needs 1 to {MAX_CLASSES}: check its {option('labels')}.")
    return Scheme.of(origin, map(Row, names), void=None)


def _without_void(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name.lower() not in VOID_NAMES)
