import json
from pathlib import Path

import pytest
from PIL import Image

from evqa_cli.main import main
from processing.readers import read_records
from processing.synthesis import CocoFile, write_records

SHEET = "Photo;Question;Answer;Rationale\nmy site.jpg;Is it safe?;yes;The worker wears a hard hat\n"
COMMAND = ["synthesize", "--instances", "export.json", "--images", "photos", "--out", "out/records.jsonl"]


def export(name="images/1/0a1b2c3d-my_site.jpg", size=(60, 40), **annotation):
    labels = ["person", "Hard_Hat", "ladder"]
    boxes = [{"id": n, "image_id": 0, "category_id": n, "bbox": [n, 2, 10, 20], **annotation} for n in range(3)]
    document = {
        "images": [{"id": 0, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": [{"id": number, "name": label} for number, label in enumerate(labels)],
        "annotations": boxes,
    }
    Path("export.json").write_text(json.dumps(document))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6  # stored on its side: 60 x 40 when upright
    Image.new("RGB", (40, 60)).save("photos/my site.jpg", exif=exif)
    Path("sheet.csv").write_text(SHEET)
    export()


def written():
    return read_records("out/records.jsonl").records


def test_a_spreadsheet_joins_a_label_studio_export(capsys):
    assert main([*COMMAND, "sheet.csv"]) == 0
    assert written()[0].image_name == "../photos/my site.jpg"
    assert written()[0].evidence == [
        {"phrase": "worker", "span": [4, 10], "box": [0, 2, 10, 22]},
        {"phrase": "hard hat", "span": [19, 27], "box": [1, 2, 11, 22]},
    ]
    assert "Labels that matched nothing: ladder" in capsys.readouterr().err


def test_label_studio_writes_a_phone_photos_stored_size_and_a_tidied_name():
    Path("photos/my site.jpg").rename("photos/dog (1).jpg")
    Path("sheet.csv").write_text(SHEET.replace("my site", "dog (1)"))
    export("images/0a1b2c3d-dog_1.jpg", size=(40, 60), bbox=[30, 5, 32, 20])
    assert main([*COMMAND, "sheet.csv"]) == 0
    assert written()[0].evidence[0]["box"] == [30, 5, 60, 25]


def test_cvat_masks_are_objects_and_true_crowds_are_counted(capsys):
    export(iscrowd=1, attributes={"occluded": False})
    document = json.loads(Path("export.json").read_text())
    del document["annotations"][0]["attributes"]
    Path("export.json").write_text(json.dumps(document))
    assert main([*COMMAND, "sheet.csv"]) == 0
    assert [item["phrase"] for item in written()[0].evidence] == ["hard hat"]
    assert "which give no box: 1" in capsys.readouterr().err


def test_vqa_e_joins_coco_by_id():
    Image.new("RGB", (60, 40)).save("photos/COCO_val2014_000000000007.jpg")
    export("000000000007.jpg")
    row = {"img_id": 7, "question": "Who?", "multiple_choice_answer": "man", "explanation": ["A man.", 0.9]}
    Path("vqa-e.json").write_text(json.dumps([row]))
    assert main([*COMMAND, "vqa-e.json"]) == 0
    assert [(record.layout, record.evidence[0]["phrase"]) for record in written()] == [("vqa-e", "man")]


def test_captions():
    captions = [{"id": n, "image_id": 3, "caption": text} for n, text in enumerate(["A wall.", "A  ladder.\n"])]
    document = {"images": [{"id": 3, "file_name": "my site.jpg"}], "annotations": captions}
    Path("captions.json").write_text(json.dumps(document))
    assert main([*COMMAND, "--captions", "captions.json", "--every-caption"]) == 0
    assert [record.rationales for record in written()] == [["A wall."], ["A ladder."]]
    wall, ladder = written()
    assert (wall.evidence, wall.absent, len(ladder.evidence)) == (None, [], 1)  # not labelled is not absent
    Path("sheet.csv").write_text("image,question\nmy site.jpg,Is there a ladder?\n")
    assert main([*COMMAND, "sheet.csv", "--captions", "captions.json", "--overwrite"]) == 0
    assert [record.rationales for record in written()] == [["A ladder."]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": (40, 60), "name": "my site.jpg"}, "rotation tag"),
        ({"size": (40, 60), "bbox": [0, 45, 10, 15]}, "rotation tag"),
        ({"size": (30, 20)}, "resized"),
        ({"name": "other.jpg"}, "no photo called 'my site.jpg'"),
        ({"category_id": 9}, "entry 1 of 'annotations': its category_id, 9,"),
        ({"bbox": []}, "'bbox' should be 4 numbers"),
        ({"iscrowd": 1}, "no boxes"),
    ],
)
def test_a_bad_export_writes_nothing(capsys, change, message):
    export(**change)
    assert main([*COMMAND, "sheet.csv"]) == 1
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_skipping_is_explicit_and_counted(capsys):
    Image.new("RGB", (9, 9)).save("photos/new.jpg")
    Path("sheet.csv").write_text(SHEET + "new.jpg;Who?;me;A man\n")
    assert main([*COMMAND, "sheet.csv"]) == 1
    assert main([*COMMAND, "sheet.csv", "--skip-bad"]) == 0
    assert "Skipped 1 of 2 records" in capsys.readouterr().err
    assert len(written()) == 1


def test_output_is_never_replaced_silently_or_in_part(capsys):
    assert main([*COMMAND, "sheet.csv"]) == 0
    before = written()
    assert main([*COMMAND, "sheet.csv"]) == 1
    assert "--overwrite" in capsys.readouterr().err

    def full_disk():
        yield before[0]
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_records(full_disk(), "out/records.jsonl")
    assert written() == before
    assert len(list(Path("out").iterdir())) == 1


def test_a_turned_cvat_box_is_enclosed():
    export(bbox=[20, 10, 10, 20], attributes={"rotation": 90.0})
    assert CocoFile("export.json").photos["0"].objects[0].box == [15, 15, 35, 25]


def test_equal_names_in_different_folders_are_kept_apart(tmp_path):
    export("cats/1.jpg")
    for folder in ("cats", "dogs"):
        Path(folder).mkdir()
        Path(folder, "1.jpg").touch()
    assert CocoFile("export.json").find(str(tmp_path / "cats" / "1.jpg")).file_name == "cats/1.jpg"
    with pytest.raises(ValueError, match="no photo called"):
        CocoFile("export.json").find(str(tmp_path / "dogs" / "1.jpg"))
