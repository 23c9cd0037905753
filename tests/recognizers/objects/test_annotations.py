"""The same boxes, in each format and layout that labelling tools write."""

import json

import cv2
import pytest

from fusenode import InputError, read_examples
from fusenode.recognizers.objects.annotations.search import find_boxes
from testbed.harness import texture

DUCK, NO = ("duck", (16, 12, 32, 60)), ("no", (80, 30, 40, 24))
YOLO = "0 0.2 0.35 0.2 0.5\n1 0.625 0.35 0.25 0.2\n"
OUTLINES = "0 0.1 0.1 0.3 0.2 0.2 0.6\n1 0.5 0.25 0.75 0.25 0.75 0.45 0.5 0.45\n"
NAMES = "names: [duck, no]"
TABLE = (
    "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    "a.png,160,120,duck,16,12,48,72\na.png,160,120,no,80,30,120,54\n"
)


def coco(name, scale=1, crowd=0):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": name, "width": 160 * scale, "height": 120 * scale}],
            "categories": [
                {"id": 0, "name": "all"},
                *[{"id": n, "name": n} for n in ("duck", "no")],
            ],
            "annotations": [
                {
                    "image_id": 7,
                    "category_id": n,
                    "bbox": [scale * v for v in box],
                    "iscrowd": crowd,
                }
                for n, box in (DUCK, NO)
            ],
        }
    )


def voc(*boxes, size=(160, 120), difficult=0):
    objects = "".join(
        f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox><xmin>{x}</xmin>"
        f"<ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
        for name, (x, y, w, h) in boxes
    )
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation><filename>old.jpg</filename>{stated}{objects}</annotation>"


def write(folder, files):
    """Writes each text, and a picture for each None."""
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if text is not None else cv2.imencode(".png", texture(0))[1])
    return folder


LAYOUTS = {
    "YOLO, split first": {
        "data.yaml": NAMES,
        **{f"{split}/images/a.png": None for split in ("train", "valid")},
        **{f"{split}/labels/a.txt": YOLO for split in ("train", "valid")},
    },
    "YOLO, split last, with outlines": {
        "birds.yaml": "names:\n  1: no\n  0: duck",
        **{f"images/{split}/a.png": None for split in ("train", "val")},
        **{f"labels/{split}/a.txt": OUTLINES for split in ("train", "val")},
    },
    "YOLO with key points": {
        "data.yaml": NAMES + "\nkpt_shape: [1, 2]",
        "images/a.png": None,
        "labels/a.txt": YOLO.replace("\n", " 0.9 0.9\n"),
    },
    "YOLO beside the pictures": {"classes.txt": "duck\r\nno\r\n", "a.png": None, "a.txt": YOLO},
    "COCO": {
        **{f"{split}2017/a.png": None for split in ("train", "val")},
        **{f"annotations/instances_{split}2017.json": coco("a.png") for split in ("train", "val")},
    },
    "COCO in each split": {
        **{f"{split}/a.png": None for split in ("train", "test")},
        **{f"{split}/_annotations.coco.json": coco("a.png") for split in ("train", "test")},
    },
    "COCO of larger pictures": {"images/a.png": None, "result.json": coco("C:\\x\\a.png", 2)},
    "VOC": {
        **{f"JPEGImages/{name}.png": None for name in "ab"},
        **{f"Annotations/{name}.xml": voc(DUCK, NO) for name in "ab"},
        "ImageSets/Main/train.txt": "a\n",
        "ImageSets/Main/val.txt": "b\n",
    },
    "VOC beside the pictures": {"a.png": None, "a.xml": voc(DUCK, NO, size=(0, 0))},
    "VOC as boxes.csv": {"a.png": None, "boxes.csv": TABLE},
    "VOC as any table": {"train/a.png": None, "train/_annotations.csv": TABLE},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_examples(tmp_path, layout):
    examples, backgrounds = read_examples(write(tmp_path, LAYOUTS[layout]))
    assert ([(each.label, each.box) for each in examples], backgrounds) == ([DUCK, NO], [])


@pytest.mark.parametrize(
    ("layout", "split", "picture"),
    [
        ("YOLO, split first", None, "valid/images/a.png"),
        ("YOLO, split first", "train", "train/images/a.png"),
        ("YOLO, split last, with outlines", "valid", "images/val/a.png"),
        ("COCO", None, "val2017/a.png"),
        ("COCO in each split", None, "test/a.png"),
        ("VOC", None, "JPEGImages/b.png"),
    ],
)
def test_scoring_takes_the_held_out_split(tmp_path, layout, split, picture):
    found = find_boxes(write(tmp_path, LAYOUTS[layout]), split, "test")
    assert list(found.boxes) == [tmp_path / picture]


def test_scoring_never_falls_back_on_the_training_split(tmp_path):
    with pytest.raises(InputError, match="no labels for the split 'test'"):
        find_boxes(write(tmp_path, LAYOUTS["VOC as any table"]), None, "test")


def test_a_yolo_split_may_be_named_itself_and_unlabelled_pictures_are_background(tmp_path):
    write(tmp_path, LAYOUTS["YOLO, split last, with outlines"] | {"images/train/b.png": None})
    assert list(map(len, read_examples(tmp_path / "images/train"))) == [2, 1]


@pytest.mark.parametrize(
    "labels", [{"a.xml": voc(DUCK, NO, difficult=1)}, {"a.json": coco("a.png", crowd=1)}]
)
def test_difficult_objects_and_crowds_are_neither_examples_nor_background(tmp_path, labels):
    assert read_examples(write(tmp_path, {"a.png": None} | labels)) == ([], [])


def test_frames_whose_labels_are_unknown_do_not_teach_an_object_called_images(tmp_path):
    with pytest.raises(InputError, match="no boxes in any known format"):
        read_examples(write(tmp_path, {"images/a.png": None, "labels/a.json": "{}"}))


def test_other_files_leave_a_folder_for_each_label_as_it_is(tmp_path):
    others = {"cat/a.txt": "my cat", "cat/a.xml": "<x/>", "a.json": "{", "a.csv": "\xff"}
    (example,), _ = read_examples(write(tmp_path, {"cat/a.png": None} | others))
    assert example.label == "cat"


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        ({"a.txt": YOLO}, "nothing names their classes"),
        ({"a.txt": YOLO, "classes.txt": "duck"}, "line 2: class 1 has no name"),
        ({"a.txt": "0 16 12 32 60", "data.yaml": NAMES}, "not in shares"),
        ({"a.txt": "0 0,2 0,35 0,2 0,5", "data.yaml": NAMES}, "not a YOLO box"),
        ({"a.json": coco("b.png")}, "names 'b.png', which is not in"),
        ({"a.json": coco("a.png").replace("bbox", "box")}, "'bbox' is missing"),
        ({"a.xml": voc(DUCK, size=(120, 160))}, "is for a picture of 120x160"),
        ({"a.xml": voc(DUCK)[:-3]}, "not valid XML"),
        ({"a.xml": voc(("duck", (0.1, 0.1, 0.2, 0.5)))}, "no usable box"),
    ],
)
def test_unusable_labels_are_explained(tmp_path, labels, reason):
    with pytest.raises(InputError, match=reason):
        read_examples(write(tmp_path, {"a.png": None} | labels))


def test_yolos_settings_say_which_folder_is_which_split(tmp_path):
    (tmp_path / "data.yaml").write_text(f"{NAMES}\ntrain: [./images/day1]\nval: ../images/day2/")
    for day in ("day1", "day2"):
        for kind in ("images", "labels"):
            (tmp_path / kind / day).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / "images" / day / "a.png"), texture(0))
        (tmp_path / "labels" / day / "a.txt").write_text(YOLO)
    for split, day in ("train", "day1"), ("test", "day2"):
        assert [path.parent.name for path in find_boxes(tmp_path, None, split).boxes] == [day]
