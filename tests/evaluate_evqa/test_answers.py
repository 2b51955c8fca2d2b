import pytest

from evaluate_evqa import answer_accuracy, normalize_answer
from evaluate_evqa.answers import answer_type, rightly_answered
from processing.records import Record, most_frequent


@pytest.mark.parametrize(
    ("written", "normalised"),
    [
        (" The\tTwo Dogs. ", "2 dogs"),
        ("none", "0"),
        ("1,000", "1000"),
        ("2.5", "2.5"),
        ("t-shirt", "t shirt"),
        ("red, white", "red white"),
        ("dont know", "don't know"),
        ("10:30", "10:30"),
        ("A.", "a"),
    ],
)
def test_normalisation(written, normalised):
    assert normalize_answer(written) == normalised


@pytest.mark.parametrize(("matches", "accuracy"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_soft_accuracy_leaves_one_annotator_out(matches, accuracy):
    record = Record("1", "?", answers=["two"] * matches + ["3"] * (10 - matches))
    assert answer_accuracy(record, "2.") == pytest.approx(accuracy)


def test_other_rules():
    single = Record("1", "?", answers=["a cat"])
    assert [answer_accuracy(single, answer) for answer in ("Cat", "cats", "")] == [1, 0, 0]
    assert answer_accuracy(Record("1", "?", answer_scores={"two": 0.6, "3": 1.0}), "2") == 0.6
    assert answer_accuracy(Record("1", "?"), "cat") is None
    assert answer_accuracy(Record("1", "?", answer_scores={}), "cat") == 0
    direct = Record("1", "?", answers=["two"] * 2 + ["3"] * 8, layout="a-okvqa")
    assert [answer_accuracy(direct, answer) for answer in ("two", "2", "3")] == [2 / 3, 0, 1]


def test_filter_rules_differ_on_a_minority_answer():
    record = Record("1", "?", answers=["red"] * 8 + ["pink"] * 2)
    assert rightly_answered(record, "pink", "any")
    assert not rightly_answered(record, "pink", "majority")
    assert rightly_answered(record, "Red", "majority")


def test_answer_type_is_the_label_or_is_inferred():
    assert [answer_type(Record("1", "?", answers=[text])) for text in ("No", "four", "red")] == [
        "yes/no",
        "number",
        "other",
    ]
    assert answer_type(Record("1", "?", answers=["many"], answer_type="number")) == "number"


@pytest.mark.parametrize(
    ("fields", "accuracy"),
    [
        ({"answers": ["dark brown", "brown"]}, 1),
        ({"answers": ["dark brown", "brown"], "answers_are": "votes"}, 1 / 6),
        ({"answers": ["dark brown", "brown"], "layout": "vqa-x"}, 1 / 6),
        ({"answers": ["tan", "tan", "brown"]}, 2 / 9),
        ({"answers": ["tan", "tan", "brown"], "answers_are": "alternatives"}, 1),
        ({"answers": [*"bcdefghij", "brown"]}, 0.3),
    ],
)
def test_any_alternative_is_wholly_right_and_a_vote_is_not(fields, accuracy):
    record = Record("1", "?", **fields)
    assert answer_accuracy(record, "Brown.") == pytest.approx(accuracy)
    assert rightly_answered(record, "brown", "majority") == (accuracy == 1)
    assert answer_accuracy(record, "white") == 0


def test_training_takes_the_first_alternative_and_gives_each_full_credit():
    votes = Record("1", "?", answers=["dark brown", "brown"]).votes
    assert (most_frequent(votes), votes.count("dark brown"), votes.count("brown")) == ("dark brown", 3, 3)
    assert Record("1", "?", answers=["tan", "brown", "brown"]).votes == ["tan", "brown", "brown"]
