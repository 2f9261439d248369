"""Divides frames into the units that are resampled. Frames of one clip look alike, so they count as one."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ads.base.progress import Progress, tracked
from ads.compare.report import Resampled
from ads.measure.evaluate import WHOLE_SET
from ads.measure.recorder import Glance
from ads.measure.slices import Slices
from ads.measure.workload import Workload

MIN_UNITS = 5
"""Fewer give no interval."""
MAX_GROUPS = 64

_BLOCKS = 10  # Longer blocks depend less on each other, and fewer give a wider interval.
_MIN_BLOCK_FRAMES = 4


@dataclass(frozen=True)
class FrameFacts:
    clip: int
    slices: Sequence[str]
    """`WHOLE_SET` is among them."""
    labelled_heads: Sequence[str]


@dataclass(frozen=True)
class Units:
    group_of: Mapping[int, int]
    """By the index of a frame in the workload."""
    resampled: Resampled


def survey(workload: Workload, slices: Slices, progress: Progress) -> list[FrameFacts]:
    """Read the frames once before any model runs, so that tallies can be kept by unit rather than by frame."""
    facts = []
    clip = 0
    before = None
    folder = None
    for sample in tracked(workload, "Finding clips", progress):
        glance = Glance.of(sample.frame_bgr)
        if sample.folder != folder or not glance.continues(before):
            clip += 1
        in_slices = slices.of(sample, float(glance.greys.mean()))
        facts.append(FrameFacts(clip, [WHOLE_SET, *in_slices], list(sample.truth)))
        before = glance
        folder = sample.folder
    return facts


def divide(clip_of: Mapping[int, int]) -> Units:
    """Divide some frames, given in order as index and clip. A clip that would leave too few units is cut up."""
    clips = [list(indices) for _, indices in itertools.groupby(clip_of, key=clip_of.__getitem__)]
    longest_whole = math.ceil(len(clip_of) / MIN_UNITS)
    block_frames = max(len(clip_of) // _BLOCKS, _MIN_BLOCK_FRAMES)
    units: list[list[int]] = []
    kinds: Counter[str] = Counter()
    for clip in clips:
        blocks = len(clip) // block_frames
        if len(clip) > longest_whole and blocks > 1:
            units += [block.tolist() for block in np.array_split(clip, blocks)]
            kinds["block"] += blocks
        else:
            units.append(clip)
            kinds["whole clip" if len(clip) > 1 else "single frame"] += 1
    groups = min(len(units), MAX_GROUPS)
    group_of = {index: place * groups // len(units) for place, unit in enumerate(units) for index in unit}
    return Units(group_of, Resampled(dict(kinds), groups))
