import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ads.datasets.class_map import ClassMap
from ads.heads.boxes.accuracy import BoxAccuracyTally
from ads.imaging.boxes import Boxes
from ads.imaging.images import IGNORE

NAMES = ("car", "person", "never labelled", "never found")
CLASSES = ClassMap(NAMES, (0, 1, 2, 3), (0, 1, 2, 3))
NO_BOXES = Boxes.of([], [])


def random_frame(rng, labelled, found):
    """Boxes on a coarse grid, so that scores and overlaps tie, and overlaps and areas fall exactly on their limits."""
    step = rng.choice([8, 16, 3.2])
    corners = rng.integers(0, 4, (labelled + 1, 2))
    xyxy = np.hstack([corners, corners + rng.choice([2, 4, 5, 6, 10, 12], (labelled + 1, 2))])
    class_ids = rng.choice([0, 1, 3], labelled + 1, p=[0.7, 0.2, 0.1])
    truth = Boxes.of(xyxy * step, class_ids, ignored=rng.random(labelled + 1) < 0.15)
    truth = replace(truth, areas=truth.areas * rng.choice([1, 0.6, 1e9], labelled + 1, p=[0.65, 0.3, 0.05]))

    sources = rng.integers(labelled + 1, size=found)
    moved = xyxy[sources] + rng.choice([-1, 0, 1, 2], (found, 4), p=[0.15, 0.65, 0.15, 0.05])
    scores = rng.integers(1, 8, found) / 8 + rng.choice([0, 1e-12]) * rng.integers(3, size=found)
    answer = Boxes.of(moved * step, np.minimum(class_ids[sources], 2), scores)
    answer = replace(answer, areas=answer.areas * rng.choice([1, 1e9], found, p=[0.95, 0.05]))
    return truth[:labelled], answer


def random_frames(seed):
    rng = np.random.default_rng(seed)
    sizes = [(0, 0), (0, 5), (5, 0), (6, 180), *rng.integers(1, 20, (4, 2))]
    return [(f"frame {number}", *random_frame(rng, *sizes[number])) for number in rng.permutation(len(sizes))]


def tally_of(frames, class_map=CLASSES):
    tally = BoxAccuracyTally(class_map)
    for frame in frames:
        tally.add(*frame)
    return tally


def as_coco(frames):
    annotations = []
    for image_id, boxes in enumerate(frames):
        for place, (left, top, right, bottom) in enumerate(boxes.xyxy.tolist()):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": int(boxes.class_ids[place]),
                    "bbox": [left, top, right - left, bottom - top],
                    "area": boxes.areas[place],
                    "iscrowd": boxes.ignored[place],
                    "score": boxes.scores[place],
                }
            )
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(frames))],
        "categories": [{"id": class_id} for class_id in range(len(NAMES))],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


def means(names, values):
    """Average all but the last axis, leaving out the -1 that pycocotools gives where nothing is labelled."""
    known = [each[each >= 0] for each in np.moveaxis(values, -1, 0)]
    return {name: each.mean() if each.size else None for name, each in zip(names, known, strict=True)}


def assert_equals_pycocotools(accuracy, frames):
    _, truths, answers = zip(*sorted(frames, key=lambda frame: frame[0]), strict=True)
    scorer = COCOeval(as_coco(truths), as_coco(answers), "bbox")
    scorer.params.maxDets = [100]
    scorer.evaluate()
    scorer.accumulate()
    precision = scorer.eval["precision"][..., 0, 0]
    is_right = {name: [] for name in NAMES}
    for each in scorer.evalImgs:
        if each is not None and each["aRng"] == scorer.params.areaRng[0]:
            is_right[NAMES[each["category_id"]]].extend(each["dtMatches"][0][each["dtIgnore"][0] == 0] > 0)
    labelled = [NAMES[class_id] for truth in truths for class_id in truth.class_ids[~truth.ignored]]
    expected = {
        "ap": precision[precision >= 0].mean(),
        "ap50": precision[0][precision[0] >= 0].mean(),
        "class_ap": means(NAMES, precision),
        "class_ap50": means(NAMES, precision[0]),
        "class_precision": {name: np.mean(each) if each else None for name, each in is_right.items()},
        "class_boxes": {name: labelled.count(name) for name in NAMES},
        "recall_by_size": means(("small", "medium", "large"), scorer.eval["recall"][..., 1:, 0]),
    }
    for field, value in expected.items():
        assert getattr(accuracy, field) == pytest.approx(value, abs=1e-9), field


@pytest.mark.parametrize("seed", range(20))
def test_every_figure_equals_that_of_pycocotools(seed):
    frames = random_frames(seed)
    assert_equals_pycocotools(tally_of(frames).result(), frames)


def test_of_two_equal_overlaps_the_later_label_is_taken():
    truth = Boxes.of([[0, 0, 10, 10], [4, 0, 14, 10]], [0, 0])
    answer = Boxes.of([[2, 0, 12, 10], [0, 0, 10, 10]], [0, 0], [0.9, 0.8])
    assert tally_of([("a", truth, answer)]).result().ap50 == 1


def test_a_tally_that_is_merged_twice_counts_twice():
    frames = random_frames(0)
    tally = tally_of(frames)
    share = tally_of(frames[:4])
    tally.merge(share)
    tally.merge(share)
    assert_equals_pycocotools(tally.result(), frames + 2 * frames[:4])


@pytest.mark.parametrize("seed", range(5))
def test_the_result_is_exactly_the_same_however_the_frames_are_divided(seed):
    frames = random_frames(seed) + random_frames(seed + 100)  # Each name is used for two different frames.
    rng = np.random.default_rng(seed)
    merged = BoxAccuracyTally(CLASSES)
    for places in np.split(rng.permutation(len(frames)), np.sort(rng.integers(len(frames), size=4))):
        share = pickle.loads(pickle.dumps(tally_of(frames[place] for place in places)))
        before = pickle.dumps(share)
        merged.merge(share)
        merged.result()
        assert pickle.dumps(share) == before
    assert merged.result() == tally_of(frames).result()


def test_there_is_no_result_without_a_labelled_box():
    crowd = Boxes.of([[0, 0, 10, 10]], [0], ignored=[True])
    assert tally_of([]).result() is None
    assert tally_of([("a", NO_BOXES, NO_BOXES), ("b", crowd, crowd)]).result() is None


def test_finding_nothing_scores_zero():
    frames = [("a", Boxes.of([[0, 0, 10, 10]], [0]), NO_BOXES)]
    accuracy = tally_of(frames).result()
    assert accuracy.ap == 0
    assert_equals_pycocotools(accuracy, frames)


def test_classes_are_mapped_and_those_without_a_place_are_left_out():
    class_map = ClassMap(("vehicle", "person"), of_model=(2, 0), of_dataset=(0, IGNORE, 0))
    xyxy = [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]]
    accuracy = tally_of([("a", Boxes.of(xyxy, [0, 1, 2]), Boxes.of(xyxy, [1, 0, 1]))], class_map).result()
    assert accuracy.class_ap == {"vehicle": 1, "person": None}
    assert accuracy.class_boxes == {"vehicle": 2, "person": 0}


def test_a_found_box_takes_ten_bytes_and_merging_shares_them():
    rng = np.random.default_rng(0)
    truth, answer = random_frame(rng, 10, 300)
    answer = Boxes.of(answer.xyxy, np.arange(300) % 3, rng.random(300, np.float32))
    tally = tally_of((f"{number}", truth, answer) for number in range(20))
    assert len(pickle.dumps(tally)) / (20 * 300) < 10.5

    merged = BoxAccuracyTally(CLASSES)
    tracemalloc.start()
    try:
        merged.merge(tally)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2000
