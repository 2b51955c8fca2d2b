import pytest

from evaluate_evqa import System, phrase_grounding, reference_sentence, score_systems
from processing.records import Record

LEFT, RIGHT, HALF_OF_LEFT = [0, 0, 10, 10], [20, 0, 30, 10], [0, 0, 10, 5]
SENTENCE = "Two men and a woman walk in the rain"


def item(phrase, box, score=None):
    start = SENTENCE.index(phrase)
    return {"phrase": phrase, "span": [start, start + len(phrase)], "box": box, "score": score}


RECORD = Record(
    "1", "?", rationales=[SENTENCE], evidence=[item("Two men", LEFT), item("Two men", RIGHT), item("a woman", RIGHT)]
)


@pytest.mark.parametrize(
    ("evidence", "recall", "precision"),
    [
        ([item("men", RIGHT, 0.9), item("woman", RIGHT, 0.1)], 100, 100),
        ([item("men", HALF_OF_LEFT, 0.9)], 50, 100),  # an IoU of just 0.5, and a phrase not proposed
        ([item("men", [0, 0, 10, 4.9], 0.9)], 0, 0),
        ([item("woman", RIGHT, 0.2), item("woman", LEFT, 0.8), item("men", LEFT, 0.1)], 50, 50),  # only the best counts
        ([item("men", LEFT, 0.9), item("rain", RIGHT, 0.9)], 50, 100),  # an unboxed phrase is not labelled
        ([{"phrase": "woman", "box": RIGHT}, {"phrase": "man", "box": LEFT}], 50, 100),  # without spans, whole words
        ([], 0, None),
    ],
)
def test_hand_worked_scores(evidence, recall, precision):
    scores = phrase_grounding([RECORD], [evidence])
    assert (scores["recall_at_1"], scores["phrase_recall"], scores["phrase_precision"]) == (recall, recall, precision)
    assert scores["phrases"] == 2
    [table] = score_systems([RECORD], [System("boxes", {"1": {"evidence": evidence}})], resamples=0)
    assert table["recall_at_1"] == (recall if evidence else None)


def test_phrases_are_pooled_over_records_and_the_best_boxes_give_recall_at_1():
    other = Record("2", "?", rationales=["It is wet"], evidence=[{"phrase": "puddle", "box": LEFT}])
    assert reference_sentence(other) == "It is wet, puddle"
    found = [{"phrase": "puddle", "span": [11, 17], "box": LEFT}]
    scores = phrase_grounding([RECORD, other], [[], found], best=[[item("men", LEFT)], found])
    assert (scores["recall_at_1"], scores["phrase_recall"]) == pytest.approx((200 / 3, 100 / 3))
    assert scores["intervals"]["recall_at_1"] == [50, 100]
