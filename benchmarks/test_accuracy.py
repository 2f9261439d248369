"""The trained networks on CamVid's test split, with scikit-learn as the check on our metrics."""

import cv2
import numpy as np
import pytest
from sklearn import metrics

import ads
from benchmarks.subjects import camvid_root, is_judged, trained_path
from tests.helpers import ONNX_RUNTIMES


@pytest.mark.parametrize(("name", "miou", "pixel_accuracy"), [("deeplabv3plus", 0.56, 0), ("segnet-slim", 0.3, 0.7)])
def test_camvid(record, tmp_path, name, miou, pixel_accuracy):
    if not is_judged(name):
        pytest.skip("needs CAMVID and trained weights")
    root = camvid_root()
    ads.export_model(trained_path(name), tmp_path, data=root)
    report = ads.bench_model(tmp_path, data=root, split="test", runtime=ONNX_RUNTIMES)
    for result in report.results:
        score, parity = result.accuracy, result.parity
        record(
            f"{result.runtime}: mIoU {score.miou:.4f}, pixel accuracy {score.pixel_accuracy:.4f}, "
            f"parity {parity.agreement:.5%}, worst frame {parity.worst_frame_agreement:.4%}"
        )
        assert score.miou >= miou and score.pixel_accuracy >= pixel_accuracy
    assert report.passed

    with ads.load(tmp_path, result.runtime) as model:
        predicted = np.array([model.predict(cv2.imread(str(path))).mask for path in sorted(root.glob("test/*"))])
    truth = np.array([cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(root.glob("testannot/*"))])
    pair = truth[truth != 11], predicted[truth != 11]
    ours = [*score.class_iou.values(), score.pixel_accuracy, score.mean_class_accuracy]
    theirs = [*metrics.jaccard_score(*pair, average=None), metrics.accuracy_score(*pair)]
    difference = np.abs(np.subtract(ours, [*theirs, metrics.balanced_accuracy_score(*pair)])).max()
    record(f"largest difference from scikit-learn {difference:.1g}")
    assert difference < 1e-12
