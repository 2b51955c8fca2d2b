import json

import pytest

from evaluate_evqa import read_predictions
from processing.records import Record


def read(tmp_path, content, **options):
    path = tmp_path / "run.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_predictions(path, **options)


def test_json_lines_with_a_byte_order_mark_and_a_unicode_line_separator(tmp_path):
    text = '\ufeff{"id": "07", "answer": 2}\r\n\r\n{"question_id": 8, "explanation": "a\u2028b"}\r\n'
    assert read(tmp_path, text.encode()).results == {"07": {"answer": "2"}, "8": {"rationale": "a\u2028b"}}


def test_captions_split_at_the_first_because(tmp_path):
    captions = ["no because it fell because of wind", "yes because", "maybe"]
    system = read(tmp_path, [{"image_id": i, "caption": caption} for i, caption in enumerate(captions)])
    assert [(row["answer"], row["rationale"]) for row in system.results.values()] == [
        ("no", "it fell because of wind"),
        ("yes", ""),
        ("maybe", ""),
    ]
    assert "1 captions" in system.notes[0]


def test_captions_without_because_are_rationales(tmp_path):
    system = read(tmp_path, [{"image_id": 1, "caption": "it is wet"}])
    assert system.results == {"1": {"rationale": "it is wet"}}
    assert system.notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        ([], "no predictions"),
        (b'{"id": 1, "answer": "a"}\n{"id": 2, "ans', "line 2"),
        (b"\xff\xfe{", "UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (["yes"], "item 1.*id"),
        ([{"id": 1.5, "answer": "a"}], "item 1.*id"),
        ([{"id": 1, "answer": "a"}, {"id": "1", "answer": "b"}], "item 2, id '1'.*already"),
        ([{"id": 1, "prediction": "a"}], "no answer, rationale or evidence"),
        ([{"id": 1, "rationale": ["a", "b"]}], "one string"),
        ([{"id": 1, "rationale": "a" * 10_001}], "limit is 10,000"),
        ([{"id": 1, "rationale": "\ud800"}], "surrogate"),
        ([{"id": 1, "answer": "a", "score": float("nan")}], "finite"),
        ([{"id": 1, "evidence": [[0, 0, 1, 1]]}], "box"),
        ([{"id": 1, "evidence": [{"box": [0, 0, float("inf"), 1]}]}], "box"),
        ([{"id": 1, "evidence": [{"box": [50, 50, 10, 10]}]}], "--predictions-box-format xywh"),
        ([{"id": 1, "evidence": [{"box": [0.1, 0.2, 0.9, 1]}]}], "--predictions-box-format xyxy-1,"),
        ([{"id": 1, "evidence": [{"box": [0, 0, 9, 9], "span": [1]}]}], "span"),
        ([{"id": 1, "answer": "a", "unsupported": ["dog"]}], "unsupported"),
        (b'{"q1": "a", "q1": "b"}', "already"),
        ({"q1": {"multiple_choice": "a"}}, "no 'direct_answer'"),
        ([{"id": 1, "evidence": [{"box": [0, 0, 1, 1]}] * 101}], "limit is 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_by_name_and_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=rf"run\.json.*{message}"):
        read(tmp_path, content)


def test_official_results_of_gqa_and_a_okvqa(tmp_path):
    assert read(tmp_path, [{"questionId": "07", "prediction": "red"}]).results == {"07": {"answer": "red"}}
    both = {"abc": {"multiple_choice": "rain", "direct_answer": "wet"}}
    assert read(tmp_path, both).results == read(tmp_path, {"abc": "wet"}).results == {"abc": {"answer": "wet"}}
    assert read(tmp_path, both, multiple_choice=True).results == {"abc": {"answer": "rain"}}


def test_spans_and_unsupported_phrases_are_kept(tmp_path):
    result = {
        "rationale": "a dog in snow",
        "evidence": [{"phrase": "dog", "span": [2, 5], "box": [1, 2, 30, 40]}],
        "unsupported": [{"phrase": "snow", "span": [9, 13]}],
    }
    assert read(tmp_path, {"id": 1, **result}).results == {"1": result}


def test_an_answer_is_spelt_as_references_are(tmp_path):
    assert read(tmp_path, {"1": "cafe\u0301\u00a0au lait"}).results == {"1": {"answer": "café au lait"}}


@pytest.mark.parametrize(
    ("written", "options", "meant"),
    [
        (["C", "(a)"], {}, ["2", "cat"]),
        ([2, 0], {}, ["2", "cat"]),
        ([1, 1], {"answer_format": "index-1"}, ["cat", "cat"]),
        (["2", "dog"], {}, ["2", "dog"]),
        (["B", "a horse"], {}, ["B", "a horse"]),
    ],
)
def test_a_system_may_answer_with_letters_or_indices(tmp_path, written, options, meant):
    records = [Record(name, "?", answers=["cat"], choices=["cat", "dog", "2"], correct_choice="cat") for name in "pq"]
    system = read(tmp_path, dict(zip("pq", written, strict=True)), records=records, **options)
    assert [result["answer"] for result in system.results.values()] == meant
