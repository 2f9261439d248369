"""What differs between masks and boxes: how to find objects in the answers, and how to spoil them in the graph.

An object's `size` is its share of the frame in a mask, and its score for a box. Each `when` is the name of a boolean
tensor. It holds one value for the frame, or one for each pixel or box.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from onnx import TensorProto

from tests.faults.editor import FLOAT


@dataclass(frozen=True)
class Object:
    frame: int
    class_id: int
    size: float
    extent: float
    """In pixels: the area of a box, or all that the class covers in that frame's mask."""


class Masks:
    name = "mask"
    size_that_matters = 0.005
    person = "pedestrian"

    def __init__(self, answers, fp32_answers):
        self.answers = answers
        self.names = answers[0].labels.names
        self.height, self.width = answers[0].mask.shape
        self._fp32_answers = fp32_answers
        self._object_ids = sorted({region.class_id for answer in fp32_answers for region in answer.regions()})

    def objects(self, window=None):
        """List each class's largest region in each frame. Only pixels on which FP32 agrees count."""
        inside = self._plane(window or (0, 0, self.width, self.height))
        found = []
        for frame, (answer, exact) in enumerate(zip(self.answers, self._fp32_answers, strict=True)):
            for class_id in self._object_ids:
                pixels = answer.mask == class_id
                share = _largest_share(pixels & (exact.mask == class_id) & inside)
                if share:
                    found.append(Object(frame, class_id, share, pixels.sum()))
        return found

    def is_inside(self, editor, window):
        return editor("Greater", self._plane(window)[None].astype(np.float32), 0.5)

    def lose(self, editor, class_id, when):
        self.relabel(editor, class_id, self._surroundings(class_id), when)

    def lose_if_small(self, editor, class_id, max_extent):
        def change(mask):
            is_class = editor("Equal", mask, float(class_id))
            extent = editor("ReduceSum", editor("Cast", is_class, to=FLOAT), [1, 2])
            is_lost = editor("And", is_class, editor("Less", extent, float(max_extent)))
            return editor("Where", is_lost, float(self._surroundings(class_id)), mask)

        self._change(editor, change)

    def relabel(self, editor, class_id, new_id, when):
        def change(mask):
            return editor("Where", editor("And", editor("Equal", mask, float(class_id)), when), float(new_id), mask)

        self._change(editor, change)

    def phantom_window(self, size):
        """Return the place of a standing person, on the road ahead."""
        area = size * self.width * self.height
        width = max(1, round((area / 3) ** 0.5))
        height = int(np.ceil(area / width))
        left = self.width // 2
        bottom = self.height * 9 // 10
        return left, max(0, bottom - height), left + width, bottom

    def is_free(self, frame, class_id, window):
        left, top, right, bottom = window
        return class_id not in self.answers[frame].mask[max(0, top - 4) : bottom + 4, max(0, left - 4) : right + 4]

    def add_phantom(self, editor, class_id, size, when):
        is_painted = editor("And", self.is_inside(editor, self.phantom_window(size)), when)
        self._change(editor, lambda mask: editor("Where", is_painted, float(class_id), mask))

    def shift(self, editor, pixels, when):
        columns = np.maximum(np.arange(self.width) - round(pixels), 0)
        self._change(editor, lambda mask: editor("Where", when, editor("Gather", mask, columns, axis=2), mask))

    def shrink(self, editor, class_id, pixels):
        reach = round(pixels)

        def change(mask):
            is_class = editor("Equal", mask, float(class_id))
            others = editor("Unsqueeze", editor("Cast", editor("Not", is_class), to=FLOAT), [1])
            near = editor("MaxPool", others, kernel_shape=[2 * reach + 1] * 2, pads=[reach] * 4)
            is_rim = editor("And", is_class, editor("Greater", editor("Squeeze", near, [1]), 0.5))
            return editor("Where", is_rim, float(self._surroundings(class_id)), mask)

        self._change(editor, change)

    def scale_scores(self, editor, factor):
        assert self.answers[0].confidence is not None, "This fault needs a file that was exported with scores."
        editor.give("confidence", editor("Mul", editor.take_output("confidence"), float(factor)))

    def empty(self, editor, when):
        commonest = np.bincount(self.answers[0].mask.ravel()).argmax()
        self._change(editor, lambda mask: editor("Where", when, float(commonest), mask))

    def count_in(self, frame):
        return len(self.answers[frame].regions())

    def differs(self, frame, answer):
        sound = self.answers[frame]
        return not (np.array_equal(sound.mask, answer.mask) and np.array_equal(sound.confidence, answer.confidence))

    def harm(self, frame, answer):
        """Return the size of the largest region that changed, and the class that the sound file has in most of them."""
        changed = self.answers[frame].mask != answer.mask
        classes = np.bincount(self.answers[frame].mask[changed], minlength=1)
        return _largest_share(changed), int(classes.argmax())

    def _change(self, editor, change):
        mask = editor("Cast", editor.take_output("mask"), to=FLOAT)
        editor.give("mask", editor("Cast", change(mask), to=TensorProto.UINT8))

    def _plane(self, window):
        left, top, right, bottom = window
        plane = np.zeros((self.height, self.width), bool)
        plane[top:bottom, left:right] = True
        return plane

    def _surroundings(self, class_id):
        """Return the scenery that most often touches a class. A model that misses the class would see that."""
        counts = np.zeros(len(self.names), int)
        for answer in self.answers:
            near = cv2.dilate((answer.mask == class_id).astype(np.uint8), np.ones((3, 3), np.uint8))
            counts += np.bincount(answer.mask[near > 0], minlength=len(counts))
        counts[self._object_ids] = -1
        return int(counts.argmax())


class Boxes:
    name = "boxes"
    size_that_matters = 0.68
    person = "person"

    def __init__(self, answers, fp32_answers):
        self.answers = answers
        self.names = answers[0].labels.names
        self.width, self.height = answers[0].frame_size
        self._fp32_answers = fp32_answers

    def objects(self, window=None):
        """List the boxes whose centres are in the window. Each has the lower of its own score and FP32's."""
        left, top, right, bottom = window or (0, 0, self.width, self.height)
        found = []
        for frame, (answer, exact) in enumerate(zip(self.answers, self._fp32_answers, strict=True)):
            for box, score, class_id in zip(answer.boxes, answer.scores, answer.class_ids, strict=True):
                x, y = (box[:2] + box[2:]) / 2
                size = min(score, _partner_score(box, class_id, exact))
                if size and left < x < right and top < y < bottom:
                    found.append(Object(frame, int(class_id), float(size), float(np.prod(box[2:] - box[:2]))))
        return found

    def is_inside(self, editor, window):
        near, far = self._corners(editor, "boxes")
        centres = editor("Mul", editor("Add", near, far), 0.5)
        after = editor("Sub", centres, np.float32(window[:2]))
        before = editor("Sub", np.float32(window[2:]), centres)
        return editor("Greater", editor("ReduceMin", editor("Min", after, before), [2], keepdims=0), 0.0)

    def lose(self, editor, class_id, when):
        boxes, scores, ids = self._take(editor)
        is_lost = editor("And", editor("Equal", ids, float(class_id)), when)
        self._give(editor, boxes, editor("Where", is_lost, 0.0, scores), ids)

    def lose_if_small(self, editor, class_id, max_extent):
        near, far = self._corners(editor, "boxes")
        areas = editor("ReduceProd", editor("Sub", far, near), [2], keepdims=0)
        self.lose(editor, class_id, editor("Less", areas, float(max_extent)))

    def relabel(self, editor, class_id, new_id, when):
        boxes, scores, ids = self._take(editor)
        is_changed = editor("And", editor("Equal", ids, float(class_id)), when)
        self._give(editor, boxes, scores, editor("Where", is_changed, float(new_id), ids))

    def phantom_window(self, size):
        return 0.5 * self.width, 0.7 * self.height, 0.57 * self.width, 0.9 * self.height

    def is_free(self, frame, class_id, window):
        answer = self.answers[frame]
        return not _overlaps(np.array(window), answer.boxes[answer.class_ids == class_id]).any()

    def add_phantom(self, editor, class_id, size, when):
        boxes, scores, ids = self._take(editor)
        boxes = editor("Concat", boxes, np.float32([[self.phantom_window(size)]]), axis=1)
        scores = editor("Concat", scores, editor("Where", when, [[size + 0.001]], 0.0), axis=1)
        self._give(editor, boxes, scores, editor("Concat", ids, [[float(class_id)]], axis=1))

    def shift(self, editor, share, when):
        boxes, scores, ids = self._take(editor)
        moves = np.outer([-1, 0, 1, 0], [share, 0, share, 0])  # Both sides move by a share of the width.
        moved = editor("MatMul", boxes, np.eye(4) + moves)
        self._give(editor, editor("Where", when, moved, boxes), scores, ids)

    def shrink(self, editor, class_id, share):
        boxes, scores, ids = self._take(editor)
        inwards = editor("Mul", editor("Sub", editor("Gather", boxes, [2, 3, 0, 1], axis=2), boxes), float(share))
        is_class = editor("Unsqueeze", editor("Equal", ids, float(class_id)), [2])
        self._give(editor, editor("Where", is_class, editor("Add", boxes, inwards), boxes), scores, ids)

    def scale_scores(self, editor, factor):
        boxes, scores, ids = self._take(editor)
        self._give(editor, boxes, editor("Mul", scores, float(factor)), ids)

    def empty(self, editor, when):
        boxes, scores, ids = self._take(editor)
        self._give(editor, boxes, editor("Where", when, 0.0, scores), ids)

    def count_in(self, frame):
        return len(self.answers[frame].scores)

    def differs(self, frame, answer):
        sound = self.answers[frame]
        members = ("boxes", "scores", "class_ids")
        return not all(np.array_equal(getattr(sound, name), getattr(answer, name)) for name in members)

    def harm(self, frame, answer):
        """Return the score and the class of the best box that only one side has."""
        sound = self.answers[frame]
        alone = [(0.0, 0)]
        for ours, theirs in ((sound, answer), (answer, sound)):
            for box, score, class_id in zip(ours.boxes, ours.scores, ours.class_ids, strict=True):
                if not _partner_score(box, class_id, theirs):
                    alone.append((float(score), int(class_id)))
        return max(alone)

    def _corners(self, editor, boxes):
        inside = editor("Min", editor("Relu", boxes), np.float32([self.width, self.height] * 2))
        return editor("Gather", inside, [0, 1], axis=2), editor("Gather", inside, [2, 3], axis=2)

    def _take(self, editor):
        ids = editor("Cast", editor.take_output("class_ids"), to=FLOAT)
        editor.take_output("count")
        return editor.take_output("boxes"), editor.take_output("scores"), ids

    def _give(self, editor, boxes, scores, ids):
        """Keep the outputs as the format has them: best first, over the threshold, and then zeros."""
        scores, order = editor("TopK", scores, [_MAX_BOXES], outputs=2)
        order = editor("Squeeze", order, [0])
        is_real = editor("Cast", editor("Greater", scores, "score_threshold"), to=FLOAT)
        ids = editor("Mul", editor("Gather", ids, order, axis=1), is_real)
        editor.give("boxes", editor("Mul", editor("Gather", boxes, order, axis=1), editor("Unsqueeze", is_real, [2])))
        editor.give("scores", editor("Mul", scores, is_real))
        editor.give("class_ids", editor("Cast", ids, to=TensorProto.INT32))
        editor.give("count", editor("Cast", editor("ReduceSum", is_real, [1], keepdims=0), to=TensorProto.INT32))


_MAX_BOXES = 300


def _largest_share(pixels):
    if not pixels.any():
        return 0.0
    statistics = cv2.connectedComponentsWithStats(pixels.astype(np.uint8))[2]
    return statistics[1:, cv2.CC_STAT_AREA].max() / pixels.size


def _overlaps(box, others):
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(min=0).prod(axis=1)
    areas = np.prod(box[2:] - box[:2]) + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return shared / np.maximum(areas - shared, 1e-9)


def _partner_score(box, class_id, answer):
    """Return the best score that the answer gives to the same object, or 0."""
    is_partner = (answer.class_ids == class_id) & (_overlaps(box, answer.boxes) >= 0.5)
    return answer.scores[is_partner].max(initial=0)
