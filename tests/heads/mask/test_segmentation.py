import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import ads
from ads.datasets.known import CAMVID
from ads.spec.labels import Labels


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_regions_equal_scipys(seed, min_area):
    mask = np.random.default_rng(seed).choice(np.uint8([0, 3, 3, 6, 8, 9, 10]), (13, 17))
    expected = []
    for class_id in (6, 8, 9, 10):
        numbered = ndimage.label(mask == class_id, np.ones((3, 3)))[0]
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbered), start=1):
            box, area = (columns.start, rows.start, columns.stop, rows.stop), int(np.sum(numbered == number))
            expected += [ads.Region(class_id, CAMVID.labels.names[class_id], box, area)] * (area >= min_area)
    regions = ads.Segmentation(mask, CAMVID.labels).regions(min_area=min_area)
    assert sorted(regions, key=repr) == sorted(expected, key=repr)
    assert [region.area for region in regions] == sorted((region.area for region in regions), reverse=True)


def test_an_unfamiliar_class_is_listed_and_scenery_only_when_named():
    labels = Labels(("Road", "Guard_Rail", "traffic light", "wheelchair"), ((0, 0, 0),) * 4)
    result = ads.Segmentation(np.uint8([[0, 1, 2, 3]]), labels)
    assert [region.class_name for region in result.regions()] == ["traffic light", "wheelchair"]
    assert [region.box_xyxy for region in result.regions("road")] == [(0, 0, 1, 1)]
    assert result.regions(np.array([0])) == result.regions(0) == result.regions("road")
    for wrong in ({"classes": ["road", "walker"]}, {"classes": 4}, {"min_area": float("nan")}, {"min_area": None}):
        with pytest.raises(ads.InputError):
            result.regions(**wrong)


def test_drawing_blends_each_classes_colour_into_a_copy_of_the_frame():
    mask, frame = np.full((300, 400), 4, np.uint8), np.full((300, 400, 3), 100, np.uint8)
    result = ads.Segmentation(mask, CAMVID.labels)
    assert result.draw(frame)[-1, 0].tolist() == [161, 70, 80] and (frame == 100).all()
    assert result.draw()[-1, 0].tolist() == [222, 40, 60]
    assert result.draw(frame)[:20].std(axis=(0, 1)).min() > 10
    assert not result.draw(frame, legend=False).std(axis=(0, 1)).any()
    with pytest.raises(ads.InputError, match="from 0 to 1"):
        result.draw(frame, opacity=50)
    with pytest.raises(ads.FrameError, match="400x299"):
        result.draw(frame[1:])
