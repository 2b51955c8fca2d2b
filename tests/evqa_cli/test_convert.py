import csv
import json
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO

from evqa_cli.formats import gallery
from evqa_cli.formats.spreadsheet import as_text
from processing.readers import read_records

MARKUP = "<script>alert(1)</script> {{ 7 * 7 }}"
DOG, HAT = {"phrase": "dog", "box": [4, 6, 40, 30], "score": 0.5}, {"phrase": "Hard hat", "box": [1, 2, 11, 12]}
PREDICTIONS = [
    {"id": "007", "image": "cats/1.jpg", "question": "=1+1", "answer": "1/2", "score": 0.9}
    | {"rationale": "a dog wears a Hard hat", "evidence": [DOG, HAT]},
    {"id": "b", "image": "cats/1.jpg", "question": MARKUP, "answer": "none", "score": 0.95}
    | {"rationale": "a dog on a café's sofa", "evidence": [DOG], "unsupported": [{"phrase": "sofa", "span": [18, 22]}]},
    {
        "id": "c",
        "image": "dogs/1.jpg",
        "question": "Why?",
        "answer": "2",
        "score": 0.7,
        "rationale": "",
        "evidence": [],
    },
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    turned = Image.Exif()
    turned[274] = 6
    for name in ("cats", "dogs"):
        Path(name).mkdir()
        Image.new("RGB", (48, 64)).save(f"{name}/1.jpg", exif=turned)
    Path("p.jsonl").write_text("".join(json.dumps(row) + "\n" for row in PREDICTIONS))


def test_coco_loads_in_pycocotools_and_synthesize_reads_it_back(evqa):
    status, _, account = evqa("convert", "p.jsonl", "--to", "coco", "--out", "coco.json")
    assert status == 0 and "2 boxes of 2 categories on 2 photos. 1 more repeated" in account
    coco = COCO("coco.json")
    photos = [(image["file_name"], image["width"], image["height"]) for image in coco.imgs.values()]
    assert photos == [("cats/1.jpg", 64, 48), ("dogs/1.jpg", 64, 48)]
    boxes = [(coco.cats[box["category_id"]]["name"], box["bbox"], box.get("score")) for box in coco.imgToAnns[1]]
    assert boxes == [("dog", [4, 6, 36, 24], 0.5), ("hard hat", [1, 2, 10, 10], None)]
    assert coco.imgs[1]["results"][1]["unsupported"] == ["sofa"]

    Path("text.csv").write_text("image,question,answer,rationale\ncats/1.jpg,Safe?,yes,the dog has a hard hat\n")
    assert evqa("synthesize", "text.csv", "--instances", "coco.json", "--out", "boxed.jsonl")[0] == 0
    [record] = read_records("boxed.jsonl").records
    assert [(item["phrase"], item["box"]) for item in record.evidence] == [
        ("dog", DOG["box"]),
        ("hard hat", HAT["box"]),
    ]


def test_csv_has_each_result_as_text(evqa):
    assert evqa("convert", "p.jsonl", "--to", "csv", "--out", "p.csv") == (0, "", "Wrote p.csv: 3 rows.\n")
    assert Path("p.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    first, second, third = csv.DictReader(Path("p.csv").read_text("utf-8-sig").splitlines())
    assert [first[name] for name in ("id", "question", "answer", "score")] == ["'007", "'=1+1", "'1/2", "0.9"]
    assert (first["boxed"], json.loads(first["evidence"])) == ("dog | Hard hat", [DOG, HAT])
    assert (second["rationale"], second["unsupported"]) == ("a dog on a café's sofa", "sofa")
    assert (third["answer"], third["evidence"]) == ("2", "")  # no box was found, which is not a label of absence


def test_only_what_a_spreadsheet_would_change_is_marked():
    changed = ["=A1", " +cmd", "-5", "@x", "\t=1", "10:30", "3.50", "1e5", "50%", "May 5", "true", "1" * 16, "'tis"]
    assert [as_text(cell) for cell in changed] == [f"'{cell}" for cell in changed]
    kept = ["", "0", "12", "yes", "may", "2 dogs", "a-b", "Is 1 + 1 = 2?", "000000000139.jpg"]
    assert [as_text(cell) for cell in kept] == kept


def test_the_gallery_needs_no_references_and_keeps_markup_as_text(evqa, tmp_path):
    Path("dogs/1.jpg").unlink()
    status, _, account = evqa("convert", "p.jsonl", "--to", "html", "--out", "p.html")
    page = Path("p.html").read_text("utf-8")
    assert status == 0 and "1 have no photo" in account and "Photo not found" in page
    assert page.index("&lt;script&gt;") < page.index("Why?") < page.index("=1+1")
    assert "<s>sofa</s>" in page and "{{ 7 * 7 }}" in page and "<script" not in page
    assert (page.count("<rect"), page.count("<image")) == (3, 1) and str(tmp_path) not in page


def test_a_long_gallery_continues_on_pages_that_replace_nothing(evqa, monkeypatch):
    monkeypatch.setattr(gallery, "RESULTS_A_PAGE", 2)
    command = ["convert", "p.jsonl", "--to", "html", "--out", "p.html"]
    Path("p-2.html").write_text("mine")
    assert "p-2.html exists" in evqa(*command)[2] and not Path("p.html").exists()
    assert evqa(*command, "--overwrite")[0] == 0
    pages = [Path(name).read_text("utf-8") for name in ("p.html", "p-2.html")]
    assert [page.count("<article") for page in pages] == [2, 1] and 'href="p-2.html"' in pages[0]


def test_photos_are_found_where_predict_found_them(evqa):
    Path("runs/today").mkdir(parents=True)
    Path("p.jsonl").rename("runs/today/p.jsonl")
    command = ["convert", "runs/today/p.jsonl", "--to", "coco", "--out", "coco.json"]
    assert "--images" in evqa(*command)[2]
    Path("runs/today/p.jsonl.run.json").write_text('{"images": "../.."}')
    assert evqa(*command)[0] == 0


def test_the_input_is_never_overwritten_and_a_bad_field_is_named(evqa):
    assert "never overwritten" in evqa("convert", "p.jsonl", "--to", "csv", "--out", "p.jsonl", "--overwrite")[2]
    Path("p.jsonl").write_text(json.dumps(PREDICTIONS[0] | {"unsupported": ["sofa"]}))
    status, _, error = evqa("convert", "p.jsonl", "--to", "csv", "--out", "p.csv")
    assert status == 1 and "p.jsonl (id 007): unsupported" in error
