import json
import subprocess
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from processing.readers import load_dataset, read_records

ROOT = Path(__file__).parents[3]
SHARED = ROOT.parent / "shared" / "data"
VQA_E = {
    "img_id": 7,
    "question": "Wet?",
    "answer_type": "yes/no",
    "answers": ["yes", "no"],
    "multiple_choice_answer": "yes",
    "explanation": ["Rain falls.", 0.8],
}
VQA_X = {
    "question": "Wet?",
    "answers": [{"answer": "yes", "answer_id": 1}, {"answer": "no", "answer_id": 2}],
    "image_id": "7",
    "image_name": "COCO_val2014_000000000007.jpg",
    "explanation": ["Rain falls."],
}
E_VIL = {
    "question_id": 7000,
    "img_id": "COCO_val2014_000000000007",
    "sent": "Wet?",
    "label": {"no": 0.3, "yes": 1.0},
    "explanation": ["Rain falls."],
}
A_OKVQA = {
    "question_id": "abc",
    "image_id": 7,
    "question": "Wet?",
    "choices": ["", "no", "yes", "fog"],
    "correct_choice_idx": 2,
    "direct_answers": ["yes", "no"],
    "difficult_direct_answer": True,
    "rationales": ["Rain falls."],
}
DOCUMENTS = {"vqa-e": [VQA_E], "vqa-x": {"7000": VQA_X}, "e-vil": [E_VIL], "a-okvqa": [A_OKVQA]}


def save(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def read(tmp_path, document, **options):
    return read_records(save(tmp_path / "data.json", document), photos="ignored", **options)


@pytest.mark.parametrize("layout", DOCUMENTS)
@pytest.mark.parametrize(
    "photo", ["val2014/COCO_val2014_000000000007.jpg", "train2017/000000000007.jpg", "000000000007.jpg"]
)
def test_layout_is_recognised_and_its_photo_found(tmp_path, layout, photo):
    save(tmp_path / "coco" / photo, "")
    result = read_records(save(tmp_path / "data.json", DOCUMENTS[layout]), images=tmp_path / "coco")
    (record,) = result.records
    assert result.layout == record.layout == layout
    assert (record.question, record.answers, record.rationales) == ("Wet?", ["yes", "no"], ["Rain falls."])
    assert record.image == str(tmp_path / "coco" / photo)
    assert record.evidence is None


@pytest.mark.parametrize("layout", DOCUMENTS)
def test_converted_records_keep_what_scoring_needs(tmp_path, layout):
    (record,) = read(tmp_path, DOCUMENTS[layout]).records
    assert read(tmp_path, [record.to_json()]).records == [record]


def test_protocol_fields(tmp_path):
    (record,) = read(tmp_path, [A_OKVQA]).records
    assert (record.choices, record.correct_choice, record.difficult) == (["no", "yes", "fog"], "yes", True)
    assert read(tmp_path, [E_VIL]).records[0].answer_scores == {"no": 0.3, "yes": 1.0}
    assert read(tmp_path, [VQA_E]).records[0].answer_type == "yes/no"


def test_e_vil_keeps_its_answer_type_and_an_empty_label(tmp_path):
    (record,) = read(tmp_path, [E_VIL | {"label": {}, "answer_type": "number"}]).records
    assert (record.answer_scores, record.answer_type) == ({}, "number")
    assert read(tmp_path, [record.to_json()]).records == [record]


def test_vqa_e_may_ask_a_photo_the_same_question_twice(tmp_path):
    first, second = read(tmp_path, [VQA_E, VQA_E]).records
    assert second.id == f"{first.id}-2"


def test_a_broken_first_record_does_not_decide_the_layout(tmp_path):
    result = read(tmp_path, [{"question_id": "x"}, A_OKVQA, {**A_OKVQA, "question_id": "d"}], skip_bad=True)
    assert (result.layout, len(result.records), len(result.skipped)) == ("a-okvqa", 2, 1)


def test_a_repeated_key_is_a_repeated_id(tmp_path):
    path = tmp_path / "data.json"
    path.write_text(f'{{"7000": {json.dumps(VQA_X)}, "7000": {json.dumps(VQA_X)}}}')
    with pytest.raises(ValueError, match=r"record 2 \(id 7000\): the id repeats that of record 1"):
        read_records(path, photos="ignored")


def test_vqa_v2_joins_the_annotations_beside_it(tmp_path):
    questions = [{"question_id": number, "image_id": 7, "question": "Wet?"} for number in (7000, 7001)]
    path = save(tmp_path / "v2_OpenEnded_mscoco_val2014_questions.json", {"info": {}, "questions": questions})
    assert len(read_records(path, photos="ignored", references=False).records) == 2
    with pytest.raises(FileNotFoundError, match=r"v2_mscoco_val2014_annotations\.json"):
        read_records(path, photos="ignored")
    annotation = {"question_id": 7000, "answer_type": "yes/no", "answers": [{"answer": "yes"}]}
    save(tmp_path / "v2_mscoco_val2014_annotations.json", {"annotations": [annotation]})
    result = read_records(path, photos="ignored", skip_bad=True)
    assert [(record.id, record.answers, record.answer_type) for record in result.records] == [
        ("7000", ["yes"], "yes/no")
    ]
    assert "(id 7001)" in result.skipped[0]


def gqa(tmp_path, explanation, split="train"):
    objects = {
        "55": {"name": "cup", "x": 10, "y": 20, "w": 30, "h": 40},
        "56": {"name": "cup", "x": 1, "y": 2, "w": 3, "h": 4},
        "57": {"name": "tea pot", "x": 5, "y": 5, "w": 5, "h": 5},
    }
    save(tmp_path / "images" / "9.jpg", "")
    save(tmp_path / f"{split}_sceneGraphs.json", {"9": {"objects": objects, "width": 40, "height": 60}})
    save(tmp_path / f"processed_explanation_{split}.json", {"01": explanation})
    questions = {"01": {"imageId": "9", "question": "What color is the cup?", "answer": "red"}}
    return save(tmp_path / f"{split}_balanced_questions.json", questions)


@pytest.mark.parametrize("split", ["train", "val"])
def test_gqa_rex_boxes_come_from_scene_graphs_alone(tmp_path, split):
    (record,) = read_records(gqa(tmp_path, "(obj:55),(obj:56),(obj:57) are red", split)).records
    assert (record.id, record.layout, record.rationales) == ("01", "gqa-rex", ["cup and tea pot are red"])
    assert record.evidence == [
        {"phrase": "cup", "span": [0, 3], "box": [10, 20, 40, 60]},
        {"phrase": "cup", "span": [0, 3], "box": [1, 2, 4, 6]},
        {"phrase": "tea pot", "span": [8, 15], "box": [5, 5, 10, 10]},
    ]


@pytest.mark.parametrize(
    ("raw", "rationales", "boxes"),
    [
        ("there is no (obj*:hot dog)", ["there is no hot dog"], 0),
        ("(obj:55) is not(red) at (0.2,0.3)", ["cup is not red at the middle"], 1),  # its corner is at the top left
        (
            "(obj:57) on (obj:55) is at (0.1,0.1), while (obj:55) is at (0.2,0.3)",
            ["tea pot on cup is at the top left, while cup is at the middle"],
            3,
        ),
        ("it is sunny", ["it is sunny"], None),
        ("ERROR", [], None),
        ("(obj*:scene) is sunny", [], None),
        ("", [], None),
    ],
)
def test_gqa_rex_markup(tmp_path, raw, rationales, boxes):
    (record,) = read_records(gqa(tmp_path, raw)).records
    assert record.rationales == rationales
    assert (None if record.evidence is None else len(record.evidence)) == boxes
    assert record.absent == (["hot dog"] if "no" in raw.split() else [])


@pytest.mark.parametrize(("raw", "message"), [("#4 is red", "converted"), ("(obj:99) is red", "no object 99")])
def test_gqa_rex_refusals(tmp_path, raw, message):
    with pytest.raises(ValueError, match=message):
        read_records(gqa(tmp_path, raw))


def test_gqa_rex_explanations_of_another_split_are_refused(tmp_path):
    with pytest.raises(ValueError, match="explains no question"):
        read_records(gqa(tmp_path, ""), explanations=save(tmp_path / "other.json", {"02": "(obj:55) is red"}))


@pytest.mark.parametrize("layout", [*DOCUMENTS, "gqa-rex"])
def test_each_data_set_loads_as_a_dataset_without_a_script(tmp_path, layout):
    path = gqa(tmp_path, "(obj:55) is red") if layout == "gqa-rex" else save(tmp_path / "d.json", DOCUMENTS[layout])
    (record,), (row,) = read_records(path, photos="optional").records, load_dataset(path, photos="optional")
    for name in ("id", "image", "question", "answers", "rationales", "evidence", "layout"):
        assert row[name] == getattr(record, name)


@pytest.mark.parametrize(
    ("layout", "row"), [("a-okvqa", A_OKVQA), ("e-vil", E_VIL), ("vqa-x", VQA_X | {"question_id": 1})]
)
def test_published_layouts_read_from_parquet(tmp_path, layout, row):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "data.parquet")
    (loaded,) = load_dataset(tmp_path / "data.parquet", photos="ignored")
    assert (loaded["layout"], loaded["answers"]) == (layout, ["yes", "no"])


@pytest.mark.skipif(not SHARED.is_dir(), reason="the sample data is not beside the repository")
@pytest.mark.parametrize(
    ("name", "count"), [("vqa-x/dev.json", 211), ("a-okvqa/dev.json", 374), ("grounded/dev.jsonl", 179)]
)
def test_real_files(name, count):
    records = read_records(SHARED / name, images=SHARED / "images").records
    assert len(records) == count
    assert all(record.answers and record.rationales and Path(record.image).is_file() for record in records)


def test_importing_loads_no_heavy_library():
    code = "import sys, evqa_cli.synthesize; print({'torch', 'transformers', 'datasets', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"
