"""Exports each architecture by each route, and writes the table of docs/architectures.md.

    python -m benchmarks.architectures FRAMES [--only TEXT] [--route NAME] [--no-int8] [--resume] [--cache DIR]

FRAMES is a folder of at least 32 photographs. The results are kept in architectures.json, so a run of some rows leaves
the others as they were. With no FRAMES, it only writes the page again.
"""

import argparse
import json
import re
import tempfile
import textwrap
import time
from functools import cache
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np
import torch

import ads
from ads.base.errors import first_line
from ads.system.quiet import quietly
from benchmarks.architectures_list import ARCHITECTURES, CLASSES
from benchmarks.architectures_seeding import seeded

RESULTS = Path(__file__).with_suffix(".json")
PAGE = Path(__file__).parents[1] / "docs/architectures.md"
ROUTES = {"module": "Module", "dynamo": "Dynamo file", "torchscript": "TorchScript file"}
PACKAGES = ("torch", "torchvision", "segmentation_models_pytorch", "transformers", "timm", "onnxruntime", "openvino")
FRAMES = 32
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BUDGET_POINTS = 30
NO_FILE = "PyTorch's own exporter wrote no file"


def write_frames(photographs, size, folder):
    """Write evenly spaced frames at the network's size, and return some as its input."""
    paths = sorted(path for path in photographs.iterdir() if path.suffix in (".jpg", ".png"))
    chosen = paths[:: len(paths) // FRAMES][:FRAMES]
    frames = [cv2.resize(cv2.imread(str(path)), size, interpolation=cv2.INTER_AREA) for path in chosen]
    folder.mkdir()
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{number:02}.png"), frame)
    pixels = (np.stack(frames[::4])[..., ::-1] / 255 - MEAN) / STD
    return torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2).contiguous()


def export_with_torch(network, pixels, path, route):
    """Call torch's exporter as a user would, at its default opset."""
    with quietly():
        torch.onnx.export(network, (pixels[:1],), path, dynamo=route == "dynamo", verbose=False)


def export_with_ads(source, architecture, frames, folder, int8):
    options = {"decoder": architecture.decoder}
    if architecture.decoder is None:  # Export asks for this where the scores' size leaves it open.
        options["describe"] = folder.with_suffix(".toml")
        options["describe"].write_text("[heads.mask]\nalign_corners = false\n")
    if int8:
        overall = "max_ap_drop" if architecture.decoder else "max_miou_drop"
        options |= {"int8": True, "calibration_frames": 4, overall: BUDGET_POINTS, "max_class_drop": 2 * BUDGET_POINTS}
        options["max_float_share"] = 0
    labels = [f"class {number}" for number in range(CLASSES)]
    described = {"labels": labels, "size": architecture.size, "mean": MEAN, "std": STD, "channels": "rgb"}
    try:
        report = ads.export_model(source, folder, data=frames, **described, **options).report
    except ads.VariantRefusedError as error:
        report = error.exported.report
    except Exception as error:
        refusal = str(error) if isinstance(error, ads.AdsError) else f"Unexpected {error!r}"
        if not int8:
            return {"refusal": refusal}
        return export_with_ads(source, architecture, frames, folder, int8=False) | {"int8_refusal": refusal}
    parities = [parity for by_head in report.parity["fp32"].values() for parity in by_head.values()]
    assert len(parities) == 2, "Install both ONNX Runtime and OpenVINO."
    result = {"parity": min(each.agreement for each in parities), "classes": parities[0].checked_classes}
    if "int8" in report.files:
        record = report.files["int8"].card.quantisation
        (cost,) = record.heads.values()
        result |= {"int8_drop": cost.drop, "integer_share": min(record.integer_share.values())}
    elif int8:
        result["int8_refusal"] = report.refusals["int8"]
    return result


def run(architecture, routes, arguments):
    """Yield each route with its result."""
    with tempfile.TemporaryDirectory() as scratch:
        frames = Path(scratch, "frames")
        pixels = write_frames(arguments.frames, architecture.size, frames)
        network = cache(lambda: seeded(architecture.build, pixels))
        files = arguments.cache or Path(scratch)
        for route in routes:
            path = files / f"{re.sub(r'[^a-z0-9]+', '-', architecture.name.lower())}-{route}.onnx"
            try:
                if route != "module" and not path.exists():
                    export_with_torch(network(), pixels, path, route)
            except Exception as error:
                cause = first_line(error.__cause__ or error).partition(". ")[0]
                yield route, {"refusal": f"{NO_FILE}: {cause}."}
                continue
            source = network() if route == "module" else path
            result = export_with_ads(source, architecture, frames, Path(scratch, route), arguments.int8)
            for key in result.keys() & {"refusal", "int8_refusal"}:
                result[key] = result[key].replace(f"{scratch}/{route}/", "").replace(f"{files}/", "")
            yield route, result


def is_whole(result):
    return bool(result) and bool(result.keys() & {"refusal", "int8_refusal", "int8_drop"})


def cell(result):
    if "parity" not in result:
        return "no file" if NO_FILE in result.get("refusal", "") else "refused" if result else "not run"
    if "int8_drop" in result:
        return f"{result['parity']:.2%}, INT8 {-100 * result['int8_drop']:+.1f} at {result['integer_share']:.0%}"
    return f"{result['parity']:.2%}, INT8 {'refused' if 'int8_refusal' in result else 'not run'}"


def table(results):
    rows = [[results.get(each.name, {}).get(route, {}) for route in ROUTES] for each in ARCHITECTURES]
    cells = [result for row in rows for result in row]
    exported, quantised = (sum(key in result for result in cells) for key in ("parity", "int8_drop"))
    unwritten = sum(result.get("refusal", "").startswith(NO_FILE) for result in cells)
    tried = quantised + sum("int8_refusal" in result for result in cells)
    lines = [
        f"Of {len(cells)} exports of {len(rows)} architectures, {exported} ({exported / len(cells):.0%}) have parity "
        f"on both runtimes. For {unwritten}, {NO_FILE}. "
        f"INT8 was run for {tried} of the {exported}, and {quantised} of those ({quantised / max(tried, 1):.0%}) "
        "quantise.",
        "",
        f"| Library | Architecture | Size | Classes shown | {' | '.join(ROUTES.values())} |",
        "|---" * 7 + "|",
    ]
    refusals = []
    for each, row in zip(ARCHITECTURES, rows, strict=True):
        classes = min((result["classes"] for result in row if "classes" in result), default="")
        name = f"{each.name} (`{each.decoder}`)" if each.decoder else each.name
        size = "x".join(map(str, each.size))
        lines.append(f"| {each.library} | {name} | {size} | {classes} | {' | '.join(map(cell, row))} |")
        for title, result in zip(ROUTES.values(), row, strict=True):
            refusal = result.get("refusal") or result.get("int8_refusal")
            if refusal:
                refusals.append(f"- **{each.name}, {title}.** {textwrap.shorten(refusal, 220, placeholder=' ...')}")
    lines += ["", "Versions: " + ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES) + "."]
    return [*lines, "", "### Refusals", "", *refusals] if refusals else lines


def write_page(results):
    """The page's last section is ours, and the text above it stays."""
    heading = "## Results\n"
    text = PAGE.read_text().partition(heading)[0]
    PAGE.write_text(text + heading + "\n" + "\n".join(table(results)) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, nargs="?")
    parser.add_argument("--only", action="append", help="Run the architectures whose names hold this text.")
    parser.add_argument("--route", action="append", choices=ROUTES)
    parser.add_argument("--no-int8", dest="int8", action="store_false")
    parser.add_argument("--resume", action="store_true", help="Skip the cells that have a result for INT8.")
    parser.add_argument("--cache", type=Path, help="Keep the files of torch's exporters in this folder.")
    arguments = parser.parse_args()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for architecture in ARCHITECTURES if arguments.frames else ():
        if any(text in architecture.name for text in arguments.only or [""]):
            known = results.get(architecture.name, {})
            routes = [
                each for each in arguments.route or ROUTES if not (arguments.resume and is_whole(known.get(each)))
            ]
            start_s = time.process_time()
            for route, result in run(architecture, routes, arguments):
                print(f"{time.process_time() - start_s:3.0f} s, {architecture.name}, {route}: {result}", flush=True)
                results.setdefault(architecture.name, {})[route] = result
                RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    write_page(results)


if __name__ == "__main__":
    main()
