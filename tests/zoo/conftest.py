import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Red boxes and green discs on noise, as YOLO text files."""
    root, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    (root / "classes.txt").write_text("box\ndisc\n")
    for split, count in (("train", 48), ("val", 16)):
        (root / "images" / split).mkdir(parents=True), (root / "labels" / split).mkdir(parents=True)
        for index in range(count):
            frame, lines = rng.integers(90, size=(96, 128, 3), dtype=np.uint8), []
            for class_id, left in zip(rng.integers(2, size=2), (0, 64), strict=True):
                x, y, half = int(left + rng.integers(22, 42)), int(rng.integers(22, 74)), int(rng.integers(9, 21))
                if class_id:
                    cv2.circle(frame, (x, y), half, (40, 220, 40), cv2.FILLED)
                else:
                    frame[y - half : y + half, x - half : x + half] = (40, 40, 220)
                lines.append(f"{class_id} {x / 128} {y / 96} {half / 64} {half / 48}\n")
            cv2.imwrite(str(root / f"images/{split}/{index}.png"), frame)
            (root / f"labels/{split}/{index}.txt").write_text("".join(lines))
    return root
