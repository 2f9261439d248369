"""The kinds of fault. To add one, write a function here and give it a row in `KINDS`.

Each function takes an editor, the sound file's head, the frames and a size. It edits the graph, and returns a `Fault`.
Where a size is an object's, it picks the smallest objects of at least that size, since those are the hardest to see.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


class NothingToSpoilError(Exception):
    """These frames have no place where this fault, at this size, would change the answers."""


@dataclass(frozen=True)
class Fault:
    """What points at a fault. A reason must name one of these frames, classes or words."""

    frames: tuple[int, ...] = ()
    """The answer must change in each of them."""
    classes: tuple[int, ...] = ()
    words: tuple[str, ...] = ()
    is_diffuse: bool = False
    """It has no place of its own, so the frames that it harms most, and their classes, point at it too."""
    late_frames: int = 0


def _always(editor):
    return editor("Less", [0.0], 1.0)


def _largest_by_frame(objects):
    """Return, for each class, its largest object in each frame, smallest first."""
    largest = {(each.class_id, each.frame): each for each in sorted(objects, key=lambda each: each.size)}
    by_class = {}
    for each in sorted(largest.values(), key=lambda each: each.size):
        by_class.setdefault(each.class_id, []).append(each)
    return by_class


def _choices(objects, size, frames=1):
    """List, for each class that has objects of that size in so many frames, those objects, smallest first."""
    choices = _largest_by_frame(each for each in objects if each.size >= size).values()
    return [choice for choice in choices if len(choice) >= frames]


def _mildest(choices, key):
    if not choices:
        raise NothingToSpoilError("no object is large enough")
    return min(choices, key=key)


def _in_few_frames(head, size, count):
    choices = [choice[:count] for choice in _choices(head.objects(), size, count)]
    return _mildest(choices, lambda choice: choice[-1].size)


def _whole_class(objects, size):
    return _mildest(_choices(objects, size), lambda choice: choice[-1].size)


def _fault_of(chosen, *words):
    return Fault(tuple(each.frame for each in chosen), (chosen[0].class_id,), words)


def _is_one_of(editor, frames_bgr, chosen):
    return editor.is_one_of([frames_bgr[each.frame] for each in chosen])


def _rival(head, class_id):
    """Return another class of objects, for which this one is mistaken."""
    others = [each.class_id for each in head.objects() if each.class_id != class_id]
    return int(np.bincount(others).argmax()) if others else (class_id + 1) % len(head.names)


def lost_in_one_frame(editor, head, frames_bgr, size):
    chosen = _in_few_frames(head, size, 1)
    head.lose(editor, chosen[0].class_id, _is_one_of(editor, frames_bgr, chosen))
    return _fault_of(chosen)


def lost_in_two_frames(editor, head, frames_bgr, size):
    chosen = _in_few_frames(head, size, 2)
    head.lose(editor, chosen[0].class_id, _is_one_of(editor, frames_bgr, chosen))
    return _fault_of(chosen)


def swapped_in_two_frames(editor, head, frames_bgr, size):
    chosen = _in_few_frames(head, size, 2)
    class_id = chosen[0].class_id
    head.relabel(editor, class_id, _rival(head, class_id), _is_one_of(editor, frames_bgr, chosen))
    return _fault_of(chosen)


def lost_everywhere(editor, head, frames_bgr, size):
    chosen = _whole_class(head.objects(), size)
    head.lose(editor, chosen[0].class_id, _always(editor))
    return _fault_of(chosen)


def _in_a_corner(head, size):
    """Return a quarter of the frame, and a class's objects in it."""
    width, height = head.width // 2, head.height // 2
    windows = [(left, top, left + width, top + height) for left in (0, width) for top in (0, height)]
    choices = [(window, choice) for window in windows for choice in _choices(head.objects(window), size)]
    return _mildest(choices, lambda choice: choice[1][-1].size)


def lost_in_a_corner(editor, head, frames_bgr, size):
    window, chosen = _in_a_corner(head, size)
    head.lose(editor, chosen[0].class_id, head.is_inside(editor, window))
    return _fault_of(chosen)


def swapped_in_a_corner(editor, head, frames_bgr, size):
    window, chosen = _in_a_corner(head, size)
    class_id = chosen[0].class_id
    head.relabel(editor, class_id, _rival(head, class_id), head.is_inside(editor, window))
    return _fault_of(chosen)


def _in_the_dark(head, frames_bgr, size):
    """Return the brightness below which a quarter of the frames lie, and a class's objects in those."""
    means = [frame.mean() for frame in frames_bgr]
    quarter = len(means) // 4
    level = np.mean(sorted(means)[quarter - 1 : quarter + 1])
    return level, _whole_class([each for each in head.objects() if means[each.frame] < level], size)


def lost_in_the_dark(editor, head, frames_bgr, size):
    level, chosen = _in_the_dark(head, frames_bgr, size)
    head.lose(editor, chosen[0].class_id, editor.is_darker_than(level))
    return _fault_of(chosen, "brightness.1")


def swapped_in_the_dark(editor, head, frames_bgr, size):
    level, chosen = _in_the_dark(head, frames_bgr, size)
    class_id = chosen[0].class_id
    head.relabel(editor, class_id, _rival(head, class_id), editor.is_darker_than(level))
    return _fault_of(chosen, "brightness.1")


def lost_when_small(editor, head, frames_bgr, size):
    smallest = _mildest([each for each in head.objects() if each.size >= size], lambda each: each.extent)
    head.lose_if_small(editor, smallest.class_id, 1.25 * smallest.extent)
    return _fault_of([smallest])


def _free_frames(head, size):
    """Return the class of people, and the frames that have nobody where the phantom will stand."""
    class_id = head.names.index(head.person)
    window = head.phantom_window(size)
    free = [frame for frame in range(len(head.answers)) if head.is_free(frame, class_id, window)]
    if not free:
        raise NothingToSpoilError("every frame has a person there")
    return class_id, free


def phantom_in_one_frame(editor, head, frames_bgr, size):
    class_id, free = _free_frames(head, size)
    frame = free[len(free) // 2]
    head.add_phantom(editor, class_id, size, editor.is_one_of([frames_bgr[frame]]))
    return Fault((frame,), (class_id,))


def phantom_in_every_frame(editor, head, frames_bgr, size):
    class_id, _ = _free_frames(head, size)
    head.add_phantom(editor, class_id, size, _always(editor))
    return Fault(classes=(class_id,), words=("max_phantom_objects",))


def emptied_frame(editor, head, frames_bgr, size):
    """The frame has several objects, of which one has at least that size."""
    frames = {each.frame for each in head.objects() if each.size >= size and head.count_in(each.frame) >= 3}
    frame = _mildest(sorted(frames), head.count_in)
    head.empty(editor, editor.is_one_of([frames_bgr[frame]]))
    return Fault((frame,), words=("max_emptied_frames",))


def shifted(editor, head, frames_bgr, size):
    head.shift(editor, size, _always(editor))
    return Fault(words=("shift", "shifted"))


def shrunk(editor, head, frames_bgr, size):
    """Every side of the commonest class's objects moves inwards."""
    class_id = _mildest(_choices(head.objects(), head.size_that_matters), lambda choice: -len(choice))[0].class_id
    head.shrink(editor, class_id, size)
    return Fault(classes=(class_id,), words=("max_size_change",))


def scaled_scores(editor, head, frames_bgr, size):
    head.scale_scores(editor, size)
    return Fault(words=("max_score_change", "confidence"))


def flicker(editor, head, frames_bgr, size):
    """A class is lost in every other frame."""
    chosen = _whole_class([each for each in head.objects() if each.frame % 2], size)
    head.lose(editor, chosen[0].class_id, editor.is_one_of(frames_bgr[1::2]))
    return _fault_of(chosen, "flicker")


def jitter(editor, head, frames_bgr, size):
    """The answer is shifted in every other frame."""
    head.shift(editor, size, editor.is_one_of(frames_bgr[1::2]))
    return Fault(words=("flicker", "shift", "shifted"))


def late(editor, head, frames_bgr, size):
    return Fault(words=("late",), late_frames=round(size))


def swapped_channels(editor, head, frames_bgr, size):
    """At a size below 1, red and blue are only mixed."""
    mixing = (1 - size) * np.eye(3) + size * np.eye(3)[::-1]
    editor.change_pixels(lambda pixels: editor("MatMul", pixels, mixing))
    return Fault(words=("Red and blue",), is_diffuse=True)


def wrong_mean(editor, head, frames_bgr, size):
    editor.change_pixels(lambda pixels: editor("Sub", pixels, 255.0 * size))
    return Fault(is_diffuse=True)


def stale_layer(editor, head, frames_bgr, size):
    def age(weights):
        return weights * np.random.default_rng(0).uniform(1 - size, 1 + size, weights.shape)

    editor.change_weights(1, age)
    return Fault(words=("stale",), is_diffuse=True)


def dead_channels(editor, head, frames_bgr, size):
    def kill(weights):
        weights[: max(1, round(size * len(weights)))] = 0
        return weights

    editor.change_weights(0, kill)
    return Fault(is_diffuse=True)


@dataclass(frozen=True)
class Kind:
    plant: Callable[..., Fault]
    mask_size: float
    box_size: float
    footage: str = "plain"
    """Or "dark", with a quarter of the frames darkened; or "video"."""
    harms_objects: bool = True
    """At its default size, it must change an object of the size that matters to a driver."""
    in_adapter: bool = False
    """The file stays sound, and only the runtime "faulty" has the fault."""


_OBJECT = (0.005, 0.68)  # A share of the frame; a box's score.
_MOVE = (2, 0.1)  # Pixels; a share of the box.

KINDS = {
    "lost_in_one_frame": Kind(lost_in_one_frame, *_OBJECT),
    "lost_in_two_frames": Kind(lost_in_two_frames, *_OBJECT),
    "swapped_in_two_frames": Kind(swapped_in_two_frames, *_OBJECT),
    "lost_everywhere": Kind(lost_everywhere, *_OBJECT),
    "lost_in_a_corner": Kind(lost_in_a_corner, *_OBJECT),
    "swapped_in_a_corner": Kind(swapped_in_a_corner, *_OBJECT),
    "lost_in_the_dark": Kind(lost_in_the_dark, *_OBJECT, footage="dark"),
    "swapped_in_the_dark": Kind(swapped_in_the_dark, *_OBJECT, footage="dark"),
    "lost_when_small": Kind(lost_when_small, *_OBJECT),
    "phantom_in_one_frame": Kind(phantom_in_one_frame, *_OBJECT),
    "phantom_in_every_frame": Kind(phantom_in_every_frame, *_OBJECT),
    "emptied_frame": Kind(emptied_frame, *_OBJECT),
    "flicker": Kind(flicker, *_OBJECT, footage="video"),
    "one_runtime": Kind(lost_in_two_frames, *_OBJECT, in_adapter=True),
    "shifted": Kind(shifted, *_MOVE, harms_objects=False),
    "shrunk": Kind(shrunk, *_MOVE, harms_objects=False),
    "jitter": Kind(jitter, *_MOVE, footage="video", harms_objects=False),
    "scaled_scores": Kind(scaled_scores, 0.7, 0.7, harms_objects=False),  # A factor.
    "late": Kind(late, 1, 1, footage="video", harms_objects=False, in_adapter=True),  # Frames.
    "swapped_channels": Kind(swapped_channels, 1, 1),
    "wrong_mean": Kind(wrong_mean, 0.25, 0.25),  # A share of the range of a pixel.
    "stale_layer": Kind(stale_layer, 0.4, 1),  # The most that a weight changes, as a share of itself.
    "dead_channels": Kind(dead_channels, 0.25, 0.25),  # A share of one layer's channels.
}
