"""One small scene in each format, written from that format's specification.

The frame is 200x100. It has a car from (20, 30) to (80, 90), and as a mask, road below y = 50.
"""

import base64
import json

import cv2
import numpy as np
from PIL import Image

CAR = [20, 30, 80, 90]
KITTI_CAR = "Car 0.00 0 -1.5 20 30 80 90 1.5 1.6 3.9 1 1 20 0.1\n"
ROAD_OUTLINE = [[0, 50], [199, 50], [199, 99], [0, 99]]


def write(root, files):
    """A value is text, an array for an image, a structure for JSON, or None for a frame."""
    for number, (name, content) in enumerate(files.items()):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            cv2.imwrite(str(path), np.full((100, 200, 3), 10 * number, np.uint8))
        elif isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def mask(sky, road, dtype=np.uint8):
    ids = np.full((100, 200), sky, dtype)
    ids[50:] = road
    return ids


def colour_mask(sky_rgb, road_rgb):
    return np.dstack([mask(sky, road) for sky, road in zip(sky_rgb, road_rgb, strict=True)])


def coco(name, **changes):
    annotation = {"id": 1, "image_id": 1, "category_id": 3, "bbox": [20, 30, 60, 60], "area": 3600, "iscrowd": 0}
    images = [{"id": 1, "file_name": name, "width": 200, "height": 100}]
    return {"images": images, "categories": [{"id": 3, "name": "car"}], "annotations": [annotation | changes]}


def cvat(label, shape):
    return (
        f"<annotations><version>1.1</version><meta><task><labels><label><name>{label}</name></label></labels></task>"
        f'</meta><image id="0" name="a.png" width="200" height="100">{shape}</image></annotations>'
    )


def labelme(label, shape_type, points):
    shapes = [{"label": label, "shape_type": shape_type, "points": points}]
    return {"shapes": shapes, "imagePath": "..\\old\\a.png", "imageWidth": 200, "imageHeight": 100, "imageData": None}


def label_studio(kind, value):
    region = {"from_name": "label", "type": kind, "original_width": 200, "original_height": 100, "value": value}
    return [{"annotations": [{"result": [region]}], "data": {"image": "/data/upload/3/a.png"}}]


VOC = (
    "<annotation><size><width>200</width><height>100</height></size><object><name>car</name><difficult>0</difficult>"
    "<bndbox><xmin>21</xmin><ymin>31</ymin><xmax>80</xmax><ymax>90</ymax></bndbox></object></annotation>"
)
STORED_FRAME = base64.b64encode(cv2.imencode(".png", np.zeros((100, 200, 3), np.uint8))[1]).decode()
YOLO_CAR = "0 0.25 0.6 0.3 0.6"
BDD = [{"name": "a.jpg", "labels": [{"category": "car", "box2d": {"x1": 20, "y1": 30, "x2": 79, "y2": 89}}]}]
CREATE_ML = [
    {"image": "a.png", "annotations": [{"label": "car", "coordinates": {"x": 50, "y": 60, "width": 60, "height": 60}}]}
]
VISTAS = {
    "labels": [
        {"name": name, "readable": name, "color": [9 * place, 0, 0], "evaluate": name != "unlabeled"}
        for place, name in enumerate(["sky", "unlabeled", "road"])
    ]
}

BOXES = {
    "kitti": {"training/image_2/000001.png": None, "training/label_2/000001.txt": KITTI_CAR},
    "bdd100k": {"images/100k/val/a.jpg": None, "labels/det_20/det_val.json": BDD},
    "labelme": {"a.png": None, "a.json": labelme("car", "rectangle", [[80, 90], [20, 30]])},
    "cvat": {
        "images/a.png": None,
        "annotations.xml": cvat("car", '<box label="car" xtl="20" ytl="30" xbr="80" ybr="90"/>'),
    },
    "labelme-alone": {"a.json": labelme("car", "rectangle", [[80, 90], [20, 30]]) | {"imageData": STORED_FRAME}},
    "cvat-voc": {
        "JPEGImages/a.png": None,
        "Annotations/a.xml": VOC,
        "ImageSets/Main/default.txt": "a\n",
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:250,50,83::\n",
    },
    "cvat-ultralytics": {
        "images/train/a.png": None,
        "labels/train/a.txt": YOLO_CAR,
        "train.txt": "data/images/train/a.png\n",
        "data.yaml": "names:\n  0: car\npath: .\ntrain: train.txt\n",
    },
    "cvat-coco": {"images/default/a.png": None, "annotations/instances_default.json": coco("a.png")},
    "cvat-kitti": {"default/image_2/a.png": None, "default/label_2/a.txt": KITTI_CAR},
    "cvat-yolo": {"obj_valid_data/a.png": None, "obj_valid_data/a.txt": YOLO_CAR, "obj.names": "car\n"},
    "label-studio": {
        "images/a.png": None,
        "project-3.json": label_studio(
            "rectanglelabels", {"x": 10, "y": 30, "width": 30, "height": 60, "rectanglelabels": ["car"]}
        ),
    },
    "label-studio-coco": {"images/a.png": None, "result.json": coco("/label-studio/data/media/upload/3/a.png")},
    "fiftyone": {
        "data/a.png": None,
        "labels.json": {"classes": ["car"], "labels": {"a": [{"label": 0, "bounding_box": [0.1, 0.3, 0.3, 0.6]}]}},
    },
    "fiftyone-coco": {"data/a.png": None, "labels.json": coco("a.png")},
    "roboflow-coco": {"valid/a.png": None, "valid/_annotations.coco.json": coco("a.png")},
    "roboflow-create-ml": {"valid/a.png": None, "valid/_annotations.createml.json": CREATE_ML},
    "roboflow-voc": {"valid/a.png": None, "valid/a.xml": VOC},
    "roboflow-yolo": {
        "valid/images/a.png": None,
        "valid/labels/a.txt": YOLO_CAR,
        "data.yaml": "val: ../valid/images\ntest: ../test/images\nnames: ['car']\n",
    },
    "untidy-coco": {
        "val/a.png": None,
        "annotations/instances_val.json": coco("a.png", image_id="1", category_id=3.0, area=None, iscrowd=None),
    },
    "yolo-keypoints": {
        "images/val/a.png": None,
        "labels/val/a.txt": f"{YOLO_CAR} 0.1 0.1 2 0.9 0.9 2",
        "data.yaml": "val: images/val\nkpt_shape: [2, 3]\nnames: {0: car}\n",
    },
    "stated": {
        "drive 1/left/7.png": None,
        "truth/drive 1-7.xml": VOC,
        "dataset.toml": 'format = "voc"\nclasses = ["car"]\n[val]\n'
        'frames = "{d}/left/{n}.png"\nlabels = "truth/{d}-{n}.xml"\n',
    },
}
MASKS = {
    "kitti": {"training/image_2/a.png": None, "training/semantic/a.png": mask(23, 7)},
    "kitti-instances": {
        "training/image_2/a.png": None,
        "training/instance/a.png": mask(23 * 256, 7 * 256 + 1, np.uint16),
    },
    "bdd100k": {"images/10k/val/a.jpg": None, "labels/sem_seg/masks/val/a.png": mask(10, 0)},
    "mapillary": {
        "config_v2.0.json": VISTAS,
        "validation/images/a.jpg": None,
        "validation/v2.0/labels/a.png": mask(0, 2),
    },
    "labelme": {"a.png": None, "a.json": labelme("road", "polygon", ROAD_OUTLINE)},
    "cvat": {
        "images/a.png": None,
        "annotations.xml": cvat("road", '<polygon label="road" points="0,50;199,50;199,99;0,99"/>'),
    },
    "cvat-camvid": {
        "default/a.png": None,
        "defaultannot/a.png": colour_mask((0, 0, 0), (250, 50, 83)),
        "default.txt": "/default/a.png defaultannot/a.png\n",
        "label_colors.txt": "0 0 0 background\n250 50 83 road\n",
    },
    "cvat-segmentation-mask": {
        "JPEGImages/a.png": None,
        "SegmentationClass/a.png": colour_mask((0, 0, 0), (250, 50, 83)),
        "SegmentationObject/a.png": colour_mask((0, 0, 0), (128, 0, 0)),
        "ImageSets/Segmentation/default.txt": "a\n",
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nroad:250,50,83::\n",
    },
    "cvat-brush": {
        "images/a.png": None,
        "annotations.xml": cvat(
            "road", '<mask label="road" rle="2000, 10000" left="0" top="40" width="200" height="60"/>'
        ),
    },
    "label-studio": {
        "images/a.png": None,
        "a.json": label_studio(
            "polygonlabels", {"points": [[0, 50], [100, 50], [100, 100], [0, 100]], "polygonlabels": ["road"]}
        ),
    },
    "roboflow": {
        "valid/a.jpg": None,
        "valid/a_mask.png": mask(0, 1),
        "valid/_classes.csv": "Pixel Value, Class\n0, background\n1, road\n",
    },
    "stated": {
        "cam/a_left.png": None,
        "gt/a.png": mask(0, 1),
        "dataset.toml": 'classes = ["sky", "road"]\n[val]\nframes = "cam/{name}_left.png"\nlabels = "gt/{name}.png"\n',
    },
}
