import json
import math

import pytest
from PIL import Image

from labwatt.core.errors import InputError
from labwatt.training.detector.annotations.annotated import Mark
from labwatt.training.detector.annotations.folder import read_annotations

BOX = "<bndbox><xmin>1</xmin><ymin> 2.5 </ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
MARKS = [Mark("œuf", (1, 2.5, 30, 40))]
COCO = {
    "images": [{"id": 7, "file_name": "C:\\scans\\a.JPG"}, {"id": 8, "file_name": "b.png"}],
    "categories": [{"id": 3, "name": "œuf"}],
    "annotations": [{"image_id": 7, "category_id": 3, "bbox": [1, 2.5, 29, 37.5]}],
}


def voc(tag="name", box=BOX, head=""):
    return f"<annotation>{head}<object><{tag}>œuf</{tag}>{box}</object></annotation>"


def read(folder, files, encoding="utf-8"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding)
    return {
        each.image.relative_to(folder).as_posix(): each.marks for each in read_annotations(folder)
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("tag", ["name", "label"])
def test_voc_and_its_makerere_variant(tmp_path, tag, encoding):
    files = {"Annotations/a.xml": voc(tag), "JPEGImages/a.JPG": "", "JPEGImages/unboxed.jpg": ""}
    assert read(tmp_path, files, encoding) == {"JPEGImages/a.JPG": MARKS}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_keeps_images_without_boxes(tmp_path, encoding):
    files = {"c.json": json.dumps(COCO, ensure_ascii=False), "x/a.JPG": "", "x/b.png": ""}
    assert read(tmp_path, files, encoding) == {"x/a.JPG": MARKS, "x/b.png": []}


def test_each_slides_folder_keeps_its_own_images(tmp_path):
    files = {"s1/a.xml": voc(), "s1/a.jpg": "", "s2/a.xml": "<annotation/>", "s2/a.jpg": ""}
    assert read(tmp_path, files) == {"s1/a.jpg": MARKS, "s2/a.jpg": []}


def test_a_stale_filename_yields_to_the_files_own_name(tmp_path):
    stale = voc(head="<filename>b.jpg</filename>")
    assert read(tmp_path, {"a.xml": stale, "a.jpg": "", "b.jpg": ""}) == {"a.jpg": MARKS}


def test_other_tools_files_are_passed_over(tmp_path):
    files = {"a.xml": voc(), "a.jpg": "", "._a.xml": "\0", "n.json": "[1]", "s.xml": "<settings/>"}
    assert read(tmp_path, files) == {"a.jpg": MARKS}


def coco(**box):
    changed = COCO | {"annotations": [COCO["annotations"][0] | box]}
    return {"c.json": json.dumps(changed), "a.JPG": "", "b.png": ""}


MASK = {"size": [100, 100], "counts": [102, 38, 9860]}


def with_a_plain_box(**other):
    [plain] = COCO["annotations"]
    return coco() | {"c.json": json.dumps(COCO | {"annotations": [plain, plain | other]})}


def test_masks_of_single_objects_are_not_crowds(tmp_path):
    assert read(tmp_path, coco(iscrowd=1, segmentation=MASK))["a.JPG"] == MARKS
    from_cvat = with_a_plain_box(iscrowd=1, segmentation=MASK, attributes={"occluded": False})
    assert read(tmp_path, from_cvat)["a.JPG"] == MARKS * 2


YOLO_BOX = "1 0.25 0.5 0.25 0.5\r\n\r\n"
YOLO_MARKS = [Mark("œuf", (25, 25, 75, 75))]


def read_yolo(folder, files, images=("a.png",)):
    for name in images:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (200, 100)).save(folder / name)
    return read(folder, files, "utf-8-sig")


@pytest.mark.parametrize(
    "names",
    [
        {"classes.txt": "no\r\nœuf\r\n"},
        {"obj.names": "no\nœuf", "train.txt": "data/a.png"},
        {"data.yaml": "nc: 2\nnames: [no, œuf]"},
        {"../data.yaml": "names:\n  1: œuf\n  0: no", "args.yaml": "epochs: 3"},
    ],
)
def test_yolo_classes_are_named_as_each_tool_names_them(tmp_path, names):
    found = read_yolo(
        tmp_path / "train", names | {"a.txt": YOLO_BOX, "b.txt": ""}, ["a.png", "b.png", "c.png"]
    )
    assert found == {"a.png": YOLO_MARKS, "b.png": []}


def test_a_yolo_outline_becomes_the_box_around_it(tmp_path):
    files = {"classes.txt": "œuf", "a.txt": "0 0.125 0.5 0.25 0.25 0.375 0.5 0.25 0.75"}
    assert read_yolo(tmp_path, files) == {"a.png": YOLO_MARKS}


def test_yolo_labels_find_their_images_in_a_parallel_folder(tmp_path):
    files = {"classes.txt": "no\nœuf", "labels/s1/a.txt": YOLO_BOX, "labels/s2/a.txt": ""}
    found = read_yolo(tmp_path, files, ["images/s1/a.png", "images/s2/a.png"])
    assert found == {"images/s1/a.png": YOLO_MARKS, "images/s2/a.png": []}


def test_text_files_beside_another_format_are_passed_over(tmp_path):
    assert read_yolo(tmp_path, {"a.xml": voc(), "a.txt": "Exposure 20 ms"}) == {"a.png": MARKS}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.txt": YOLO_BOX}, "add a classes.txt"),
        ({"a.txt": YOLO_BOX, "classes.txt": "no"}, "class 1, which has no name"),
        ({"a.txt": "0 50 50 20 20", "classes.txt": "no"}, "Line 1 .* as fractions"),
        ({"a.txt": "0 0.5 0.5 nan 0.1", "classes.txt": "no"}, "not a YOLO box"),
        ({"a.txt": "0 0.5 0.5 0.1", "classes.txt": "no"}, "not a YOLO box"),
        ({"a.txt": YOLO_BOX, "data.yaml": "names: [no"}, "not well-formed YAML"),
        ({"a.txt": YOLO_BOX, "data.yaml": "kpt_shape: [2, 2]"}, "key points"),
    ],
)
def test_what_is_wrong_with_yolo_labels_is_named(tmp_path, files, words):
    with pytest.raises(InputError, match=words):
        read_yolo(tmp_path / "set", files)


def cvat_voc(degrees):
    rotation = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    box = "<bndbox><xmin>30</xmin><ymin>45</ymin><xmax>70</xmax><ymax>55</ymax></bndbox>"
    return {"a.xml": voc(box=f"{box}<attributes>{rotation}</attributes>"), "a.JPG": ""}


def cvat_coco(degrees):
    return coco(bbox=[30, 45, 40, 10], attributes={"occluded": False, "rotation": degrees})


def ro_label_img(degrees):
    box = f"<cx>50</cx><cy>50</cy><w>40</w><h>10</h><angle>{math.radians(degrees)}</angle>"
    return {"a.xml": voc(box=f"<robndbox>{box}</robndbox>"), "a.JPG": ""}


@pytest.mark.parametrize("files", [cvat_voc, cvat_coco, ro_label_img])
@pytest.mark.parametrize("degrees", [0, 30, 90, 135, 180, 290, -45])
def test_a_rotated_box_becomes_the_upright_box_around_it(tmp_path, files, degrees):
    drawn = Image.new("L", (100, 100))
    drawn.paste(255, (30, 45, 70, 55))
    [mark] = read(tmp_path, files(degrees))["a.JPG"]
    assert mark.corners == pytest.approx(drawn.rotate(degrees).getbbox(), abs=1)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.jpg": ""}, "no Pascal VOC"),
        ({"a.xml": voc()}, "not in the folder"),
        ({"a.xml": voc()[:-5], "a.jpg": ""}, "not plain XML"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY e "x">]>' + voc(), "a.jpg": ""}, "not plain XML"),
        ({"a.xml": voc(box=BOX.replace("30", "nan")), "a.jpg": ""}, "bndbox/xmax"),
        ({"a.xml": voc("kind"), "a.jpg": ""}, "without a <name>"),
        ({"a.xml": voc(), "a.jpg": "", "a.png": ""}, "could mean"),
        (coco() | {"a.xml": voc()}, "annotated twice"),
        (coco(bbox=[1, 2]), "annotations.0.bbox"),
        (coco(category_id=9), "does not list both"),
        (coco(iscrowd=1), "set its iscrowd to 0"),
        (with_a_plain_box(iscrowd=1, segmentation=MASK), "as a crowd"),
        ({"c.json": json.dumps(COCO)[:-9]}, "not well-formed JSON"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, files, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, files)


def test_the_makerere_set_is_read_whole(shared_data):
    fields = read_annotations(shared_data / "microscopy/tuberculosis/train")
    assert (len(fields), sum(len(field.marks) for field in fields)) == (193, 1662)
