"""Non-maximum suppression outside the graph, for the references and for files that were exported without it."""

from typing import Any

import cv2
import numpy as np

from ads.heads.head import Array
from ads.spec.detector import Detector


def suppress_boxes(corners: Array, class_scores: Array, detector: Detector) -> tuple[Array, Array, Array]:
    """Return the corners, scores and classes that survive, best first."""
    threshold = np.float32(detector.score_threshold)
    if detector.suppresses_across_classes:
        places = np.flatnonzero(class_scores.max(axis=1) > threshold)
        class_ids = class_scores[places].argmax(axis=1)
        groups = np.zeros_like(class_ids)
    else:
        places, class_ids = np.nonzero(class_scores > threshold)
        groups = class_ids
    scores = class_scores[places, class_ids]
    xywh = np.hstack([corners[places, :2], corners[places, 2:] - corners[places, :2]]).astype(np.float64)
    kept: list[int] = []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        kept += members[_survivors(xywh[members], scores[members], detector)].tolist()
    best = np.array(kept, int)[np.argsort(-scores[kept], kind="stable")[: detector.max_boxes]]
    return corners[places[best]], scores[best], class_ids[best].astype(np.int32)


def _survivors(xywh: Any, scores: Any, detector: Detector) -> Array:
    """OpenCV compares each box with all that it has kept. The best few thousand nearly always fill the list."""
    most = detector.max_boxes_per_class
    if not detector.suppresses:
        return np.arange(len(scores))
    for top_k in (4 * most, 40 * most, 0):
        chosen = cv2.dnn.NMSBoxes(xywh, scores, 0, detector.nudged_iou, top_k=top_k)
        if len(chosen) >= most or top_k >= len(scores):
            break
    return np.asarray(chosen, int)[:most]
