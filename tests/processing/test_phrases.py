import random

import pytest
import torch

from processing.evidence_evqa import label_phrases, select_evidence
from processing.phrases_evqa import Phrase, propose_phrases


@pytest.mark.parametrize(
    ("sentence", "phrases"),
    [
        ("a statue is sitting on the bench", ["statue", "bench"]),
        ("A father plays frisbee with his two sons.", ["father", "frisbee", "sons"]),
        ("the man holds a tennis racket and wears a red helmet", ["man", "tennis racket", "red helmet"]),
        ("the woman has no umbrella", ["woman"]),
        ("there are no cars on the road", ["road"]),
        ("there are no cars, buses or trucks, only a bike", ["bike"]),
        ("he isn't wearing a helmet but the girl is", ["girl"]),
        ("the sky is dark and cloudy", ["sky"]),
        ("a dog chases the ball near a parking meter", ["dog", "ball", "parking meter"]),
        ("a group of people in front of a tall building", ["people", "tall building"]),
        ("the cat's bed is by a trash can", ["cat", "bed", "trash can"]),
        ("a stop sign covered in snow", ["stop sign", "snow"]),
        ("it is", []),
        ("", []),
    ],
)
def test_phrases(sentence, phrases):
    assert [phrase.text for phrase in propose_phrases(sentence)] == phrases


def test_spans_index_any_sentence():
    generator, pieces = random.Random(0), ["dog", "no", "'s", ",", "İ", "é", "red", "-", " ", " ", "3", "can", "ing"]
    found = 0
    for _ in range(300):
        sentence = "".join(generator.choices(pieces, k=12))
        for phrase in propose_phrases(sentence):
            assert sentence[phrase.start : phrase.end] == phrase.text
            found += 1
    assert found > 100


def test_evidence_joins_the_phrase_that_covers_it_or_becomes_one():
    evidence = [{"phrase": "bus", "box": [0, 0, 100, 50]}, {"phrase": "Logo", "box": [100, 50, 200, 100]}]
    sentence, boxes = label_phrases("a red bus on a road", evidence, (200, 100))
    assert sentence == "a red bus on a road, Logo"
    assert {phrase.text: found for phrase, found in boxes.items()} == {
        "red bus": [[0.25, 0.25, 0.5, 0.5]],
        "road": [],
        "Logo": [[0.75, 0.75, 0.5, 0.5]],
    }


def test_a_normalised_box_maps_to_original_pixels_within_bounds():
    boxes = torch.tensor([[[0.95, 0.5, 0.2, 0.5]]])
    [found] = select_evidence([Phrase("dog", 0, 3)], torch.tensor([[0.5]]), boxes, (1000, 200), 0.1)
    assert found == {"phrase": "dog", "span": [0, 3], "box": [850, 50, 1000, 150], "score": 0.5}


@pytest.mark.parametrize(("word", "count"), [("dog", 1), ("dogs", 2), ("people", 2), ("bus", 1)])
def test_only_a_plural_gets_several_boxes(word, count):
    boxes = torch.tensor([[[0.2, 0.2, 0.2, 0.2], [0.21, 0.2, 0.2, 0.2], [0.7, 0.7, 0.2, 0.2]]])
    assert len(select_evidence([Phrase(word, 0, 3)], torch.tensor([[0.9, 0.8, 0.7]]), boxes, (99, 99), 0.1)) == count


def test_raising_the_threshold_never_adds_a_box():
    torch.manual_seed(0)
    phrases, scores, boxes = propose_phrases("dogs and a cat and birds"), torch.rand(3, 20), torch.rand(3, 20, 4)
    found = [select_evidence(phrases, scores, boxes, (99, 99), threshold / 10) for threshold in range(11)]
    assert found[0] and not found[-1]
    assert all(item in lower for lower, higher in zip(found[:-1], found[1:], strict=True) for item in higher)  # noqa: RUF007
