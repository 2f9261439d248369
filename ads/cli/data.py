"""`ads data`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ads.base import files
from ads.base.errors import InputError
from ads.cli.options import FILE, PATH, choice, labels_option
from ads.cli.terminal import progress_bar, say, show_table, table

if TYPE_CHECKING:
    from ads.datasets.dataset import Dataset, Frames
    from ads.datasets.survey import Survey
    from ads.spec.card import Task

_SHEET_ROWS = 6
_SIZES_SHOWN = 3


@click.command()
@click.argument("root", type=PATH, metavar="DIR")
@labels_option
@click.option("--task", type=choice("segmentation", "detection"), help="Of a dataset for both.  [default: the first]")
@click.option("-o", "--output", type=FILE, help="The contact sheet.  [default: a new contact-sheet.png here]")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def data(root: Path, labels: str | None, task: "Task | None", output: Path | None, overwrite: bool) -> None:
    """Read every file of a dataset, say what was found and what is wrong, and draw a contact sheet."""
    from ads.datasets.dataset import shared_frames
    from ads.datasets.label_choice import LabelChoice
    from ads.datasets.sources import open_dataset
    from ads.datasets.survey import survey

    dataset, output = open_dataset(root, LabelChoice(labels, task=task)), _sheet_path(output, overwrite)
    splits, surveys, problems = {}, {}, []
    with progress_bar() as progress:
        for name, open_split in dataset.splits.items():
            try:
                splits[name] = open_split()
            except InputError as error:
                problems.append(str(error))
                continue
            surveys[name] = survey(splits[name], f"Checking {name}", progress, keep_going=True)
            problems += surveys[name].problems

    if {"train", "val"} <= splits.keys() and (shared := shared_frames(splits["train"], splits["val"])):
        problems.append(shared)

    say(f"{dataset.root}: {dataset.kind}, {len(dataset.labels)} classes from {dataset.scheme.name}.", "bold")
    if dataset.credit:
        say(dataset.credit)
    for name, found in surveys.items():
        sizes = [f"{count} of {size}" for size, count in found.sizes.most_common(_SIZES_SHOWN)]
        sizes += [f"{len(found.sizes) - _SIZES_SHOWN} more sizes"] * (len(found.sizes) > _SIZES_SHOWN)
        unlabelled = "" if splits[name].labels else ", without labels"
        say(f"  {name}: {len(found.sound)} frames{unlabelled} ({', '.join(sizes) or 'none can be read'})")
    if unread := dataset.unread_folders():
        say(f"Not read, though they hold images: {', '.join(map(str, unread))}.", "yellow")
    if labelled := {name: found for name, found in surveys.items() if splits[name].labels and found.sound}:
        _show_shares(dataset, labelled)
        _draw(output, dataset, splits, labelled)
        say(f"The contact sheet is in {output}.")
    for problem in (problems := list(dict.fromkeys(problems))):
        say(problem, "red")
    if problems:
        say(f"{len(problems)} {'problem' if len(problems) == 1 else 'problems'}.", "bold red")
        raise click.exceptions.Exit(1)
    say("No problems.", "bold green")


def _sheet_path(asked: Path | None, overwrite: bool) -> Path:
    path, number = asked or Path("contact-sheet.png"), 1
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"The contact sheet is a picture. End {path} with .png or .jpg.")
    while path.exists() and not overwrite:
        if asked:
            raise InputError(f"{path} exists. Choose another -o, or pass --overwrite.")
        path = Path(f"contact-sheet-{(number := number + 1)}.png")
    files.require_writable_file(path)
    return path


def _show_shares(dataset: "Dataset", surveys: "dict[str, Survey]") -> None:
    boxed = dataset.task == "detection"
    shares = table(["id", "class"], list(surveys))
    counts = [[*found.class_counts.tolist(), found.void_count] for found in surveys.values()]
    for place, name in enumerate([*dataset.labels.names, "(ignored)" if boxed else "(void)"]):
        cells = (
            (f"{each[place]} boxes" if boxed else f"{each[place] / sum(each):.2%}") if each[place] else "-"
            for each in counts
        )
        shares.add_row(str(place) if place < len(dataset.labels) else "", name, *cells)
    show_table(shares)
    if "train" in surveys:
        pixels = zip(dataset.labels.names, surveys["train"].class_counts, strict=True)
        if absent := [name for name, count in pixels if not count]:
            say(f"Nothing in train has these classes, so they cannot be learnt: {', '.join(absent)}.", "yellow")
    if "train" not in dataset.splits:
        say("There is no train split, so this serves for benching only.", "yellow")
    elif "val" not in dataset.splits:
        say("There is no val split, so training cannot choose its best checkpoint, and keeps the last.", "yellow")


def _draw(path: Path, dataset: "Dataset", splits: "dict[str, Frames]", surveys: "dict[str, Survey]") -> None:
    from ads.datasets.contact_sheet import contact_sheet
    from ads.imaging.images import write_image

    rows = max(1, _SHEET_ROWS // len(surveys))
    samples = (each for name, found in surveys.items() for each in splits[name].only(found.sound).spread(rows))
    write_image(path, contact_sheet(f"{dataset.kind}: {', '.join(surveys)}", samples, dataset.labels))
