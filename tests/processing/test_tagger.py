import random

import pytest
import torch

from processing.labels_evqa import ABSENT, NOT_LABELLED, PRESENT, find_words, label_phrases, normalise_box
from processing.sightings_evqa import Sighting
from processing.tagger_evqa import Phrase, shipped_tagger


def propose(sentence):
    return shipped_tagger().propose([sentence])[0]


@pytest.mark.parametrize(
    ("sentence", "phrases"),
    [
        ("a statue is sitting on the bench", ["statue", "bench"]),
        ("A father plays frisbee with his two sons.", ["father", "frisbee", "sons"]),
        ("the man holds a tennis racket and wears a red helmet", ["man", "tennis racket", "red helmet"]),
        ("the woman has no umbrella", ["woman"]),
        ("there are no cars on the road", ["road"]),
        ("there are no cars, buses or trucks, only a bike", ["bike"]),
        ("he isn't wearing a helmet but the girl is", ["he", "girl"]),
        ("the sky is dark and cloudy", ["sky"]),
        ("a dog chases the ball near a parking meter", ["dog", "ball", "parking meter"]),
        ("a group of people in front of a tall building", ["people", "tall building"]),
        ("the cat's bed is by a trash can", ["cat", "bed", "trash can"]),
        ("a stop sign covered in snow", ["stop sign", "snow"]),
        ("the dog barks at the door", ["dog", "door"]),
        ("a lamp is on the night stand", ["lamp", "night stand"]),
        ("the man on the left and the man on the right", ["man", "man"]),
        ("Is the man holding an umbrella?", ["man", "umbrella"]),
        ("How many HARD HATS are there?", ["HARD HATS"]),
        ("it is raining", []),
        ("?!", []),
        ("", []),
    ],
)
def test_phrases(sentence, phrases):
    assert [phrase.text for phrase in propose(sentence)] == phrases


@pytest.mark.parametrize(("word", "is_plural"), [("dog", False), ("dogs", True), ("people", True), ("bus", False)])
def test_only_a_plural_gets_several_boxes(word, is_plural):
    [phrase] = propose(f"look at the {word}")
    corners = torch.tensor([[10.0, 10, 30, 30], [11, 10, 31, 30], [60, 60, 80, 80]])  # the second repeats the first
    found = Sighting(phrase, torch.tensor([0.9, 0.8, 0.7]), corners, (99, 99), 0).evidence(threshold=0.1)
    assert [item["box"][0] for item in found] == ([10, 60] if is_plural else [10])


def test_spans_index_any_sentence():
    generator, pieces = random.Random(0), ["dog", "no", "'s", ",", "İ", "é", "red", "-", " ", " ", "3", "[SEP]", "狗"]
    sentences = ["".join(generator.choices(pieces, k=12)) for _ in range(300)]
    pairs = [
        (text, one) for text, own in zip(sentences, shipped_tagger().propose(sentences), strict=True) for one in own
    ]
    assert len(pairs) > 100
    assert all(text[phrase.start : phrase.end] == phrase.text for text, phrase in pairs)


def test_raising_the_threshold_never_adds_a_box():
    torch.manual_seed(0)
    scores, corners = torch.rand(20), torch.rand(20, 2, 2).sort(1).values.flatten(1) * 99
    found = [
        Sighting(Phrase("dogs", 0, 4, True), scores, corners, (99, 99), 0).evidence(step / 10) for step in range(11)
    ]
    assert len(found[0]) > 3 and not found[-1]
    assert all(item in found[step] for step in range(10) for item in found[step + 1])


def labels_of(sentence, evidence, absent=()):
    sentence, labels = label_phrases(sentence, propose(sentence), evidence, absent)
    return sentence, {phrase.text: (label.presence, label.boxes) for phrase, label in labels.items()}


def test_a_phrase_is_boxed_absent_or_not_labelled():
    evidence = [{"phrase": "bus", "box": [0, 0, 9, 5]}, {"phrase": "Logo", "box": [1, 1, 2, 2]}]
    assert labels_of("a red bus on a road", evidence, absent=["driver"]) == (
        "a red bus on a road, Logo, driver",
        {
            "red bus": (PRESENT, [[0, 0, 9, 5]]),
            "road": (NOT_LABELLED, []),
            "Logo": (PRESENT, [[1, 1, 2, 2]]),
            "driver": (ABSENT, []),
        },
    )
    assert labels_of("a bus on a road", [])[1] == {"bus": (ABSENT, []), "road": (ABSENT, [])}
    assert labels_of("a bus on a road", None, ["bus"])[1] == {"bus": (ABSENT, []), "road": (NOT_LABELLED, [])}


def test_words_are_found_whole():
    assert find_words("man", "a woman and a Man") == (14, 17)
    assert find_words("man", "many women") is None


def test_a_box_is_normalised_to_the_padded_frame():
    assert normalise_box([100, 50, 250, 100], (200, 100)) == [0.75, 0.75, 0.5, 0.5]
    assert normalise_box([100, 50, 200, 100], (200, 100), frame=(200, 200)) == [0.75, 0.375, 0.5, 0.25]
