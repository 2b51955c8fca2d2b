"""Box formats and answer formats, which are judged over a whole file."""

import json

import pytest
from PIL import Image

from processing.readers import read_records

ANIMALS = ["cat", "dog", "bear"]


@pytest.fixture
def read(tmp_path):
    def read(rows, size=(400, 200), **options):
        Image.new("1", size).save(tmp_path / "a.png")
        lines = [json.dumps({"id": n, "image": "a.png", "question": "What?"} | row) for n, row in enumerate(rows)]
        (tmp_path / "data.jsonl").write_text("\n".join(lines))
        return read_records(tmp_path / "data.jsonl", **options).records

    return read


def boxed(*boxes):
    return [{"evidence": [{"phrase": "dog", "box": box}]} for box in boxes]


@pytest.mark.parametrize(
    ("box_format", "box"),
    [
        ("xyxy", [200, 50, 300, 150]),
        ("xywh", [200, 50, 100, 100]),
        ("xyxy-1", [0.5, 0.25, 0.75, 0.75]),
        ("xywh-100", [50, 25, 25, 50]),
        ("cxcywh-1", [0.625, 0.5, 0.25, 0.5]),
        ("yxyx-1000", [250, 500, 750, 750]),
    ],
)
def test_a_stated_box_format(read, box_format, box):
    assert read(boxed(box), box_format=box_format)[0].evidence[0]["box"] == [200, 50, 300, 150]


@pytest.mark.parametrize(
    ("boxes", "size", "advice"),
    [
        ([[0.1, 0.1, 0.9, 1]], (400, 200), "--box-format xyxy-1,"),
        ([[0.5, 0.5, 0.1, 0.1]], (400, 200), "--box-format xywh-1,"),
        ([[10, 10, 100, 100], [2, 108, 998, 994]], (400, 200), "--box-format xyxy-1000,"),
        ([[10, 10, 100, 100], [2, 108, 998, 994]], (4000, 3000), "--box-format xyxy-1000,"),
        ([[10, 10, 100, 100], [200, 50, 100, 100]], (400, 200), "--box-format xywh,"),
        ([[10, 10, 1600, 800]], (400, 200), "larger copies"),
    ],
)
def test_another_box_format_refuses_the_whole_file(read, boxes, size, advice):
    with pytest.raises(ValueError, match=rf"data\.jsonl: .*{advice}") as error:
        read(boxed(*boxes), size, skip_bad=True)
    assert "--skip-bad" not in str(error.value)


def test_slips_and_overhangs_are_no_format(read):
    rows = boxed(*[[0, 0, 410, 205]] * 30, [50, 50, 10, 10])
    assert len(read(rows, skip_bad=True)) == 30
    with pytest.raises(ValueError, match=r"line 31 .*ends before it starts"):
        read(rows)
    with pytest.raises(ValueError, match="does not run from 0 to 1,"):
        read(rows, box_format="xyxy-1")
    with pytest.raises(ValueError, match="need the photo's size"):
        read(boxed([0, 0, 1, 1]), box_format="xyxy-1", photos="ignored")


@pytest.mark.parametrize(
    ("rows", "answers"),
    [
        ([{"choices": ANIMALS, "answer": 0}, {"choices": ANIMALS, "answer": 2}], ["cat", "bear"]),
        ([{"choices": ANIMALS, "answer": "1"}, {"choices": ANIMALS, "answer": "3"}], ["cat", "bear"]),
        ([{"choices": ["", "dog"], "answer": 1}, {"choices": ANIMALS, "answer": 0}], ["dog", "cat"]),
        ([{"choices": ["2", "5", "1"], "answer": 1}, {"choices": ANIMALS, "answer": 0}], ["5", "cat"]),
        ([{"choices": ["2", "5", "1"], "answer": 1}, {"choices": ANIMALS, "answer": "Dog"}], ["1", "dog"]),
        ([{"options": ANIMALS, "answer": letter} for letter in ("C", "(c)", "C. bear")], ["bear"] * 3),
        ([{"A": "cat", "B": None, "C": "bear", "D": "", "answer": "C"}], ["bear"]),
        ([{"Option 1": "cat", "Option 2": "dog", "answer": "B"}], ["dog"]),
        ([{"choices": {"B": "dog", "A": "cat"}, "answer": "B"}], ["dog"]),
        ([{"choices": ["B", "A"], "answer": "A"}], ["A"]),
    ],
)
def test_an_answer_names_its_choice(read, rows, answers):
    records = read(rows)
    assert [record.answers for record in records] == [[answer] for answer in answers]
    assert [record.correct_choice for record in records] == answers
    assert all(all(record.choices) for record in records)


def test_an_index_that_could_count_either_way_must_be_stated(read):
    rows = [{"choices": ANIMALS, "answer": 1}]
    with pytest.raises(ValueError, match="--answer-format index-0"):
        read(rows)
    answers = [read(rows, answer_format=name)[0].answers for name in ("index-0", "index-1", "text")]
    assert answers == [["dog"], ["cat"], ["1"]]
    with pytest.raises(ValueError, match=r"line 2 .*'E', read as letter, is none of its 3 choices"):
        read([{"choices": ANIMALS, "answer": letter} for letter in "AE"])


def test_the_user_can_say_what_several_answers_are(read):
    rows = [{"answers": ["brown", "dark brown"]}]
    assert read(rows)[0].has_alternatives
    [record] = read(rows, answers_are="votes")
    assert not record.has_alternatives and not read([record.to_json()])[0].has_alternatives
