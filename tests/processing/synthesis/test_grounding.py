import pytest

from processing.synthesis import AnnotatedObject, evidence_for, pick_caption


def things(label, *sides):
    return [AnnotatedObject(label, [0, 0, side, side]) for side in sides]


@pytest.mark.parametrize(
    ("sentence", "labels", "phrases"),
    [
        ("A Chef opens the fridge.", "person,refrigerator,oven", ["Chef", "fridge"]),
        ("Knives, buses and puppies", "knife,bus,dog", ["Knives", "buses", "puppies"]),
        ("a hot dog and a teddy bear", "dog,bear", []),
        ("a dog eats hot dogs", "dog,hot dog", ["dog", "hot dogs"]),
        ("a train at the train station", "train", ["train"]),
        ("the bus stop has toilet paper", "bus,toilet", []),
        ("a bus stops at the corner", "bus", ["bus"]),
        ("an orange shirt, and the wall is orange", "orange", []),
        ("an orange on a plate", "orange", ["orange"]),
        ("a baby elephant by a passenger train", "person,elephant,train", ["baby elephant", "passenger train"]),
        ("a male tennis player", "person,person", ["male tennis player"]),
        ("they play baseball", "sports ball", []),
        ("a man wearing glasses", "person,wine glass", ["man"]),
        ("there is no dog or cat on the bed", "dog,cat,bed", ["bed"]),
        ("the man isn't holding an umbrella but a kite", "person,umbrella,kite", ["man", "kite"]),
        ("the dog's bowl", "dog,bowl,cat", ["dog", "bowl"]),
        ("the worker has a hard hat and one glove", "Hard_Hat,Gloves,worker", ["worker", "hard hat", "glove"]),
        ("a man wearing glasses", "glasses", ["glasses"]),
        ("two forklifts", "ForkLift,fork", ["forklifts"]),
    ],
)
def test_what_gets_a_box(sentence, labels, phrases):
    evidence = evidence_for(sentence, [thing for label in labels.split(",") for thing in things(label, 10)])
    assert [item["phrase"] for item in evidence] == phrases
    assert [sentence[slice(*item["span"])] for item in evidence] == phrases


@pytest.mark.parametrize(
    ("sentence", "sides"),
    [
        ("a man", [100]),
        ("two young men", [100, 80]),
        ("people", [100, 80, 50]),
        ("a man and a woman", [100, 80]),
        ("a man waves, and the man smiles", [100]),
        ("a tall man waves, and the man smiles", [100]),
        ("people watch a man", [80, 50, 100]),
    ],
)
def test_how_many_boxes(sentence, sides):
    assert [item["box"][2] for item in evidence_for(sentence, things("person", 50, 5, 100, 80))] == sides


def test_picking_a_caption():
    captions = ["A sunny day at the park.", "A man holds a red kite.", "A kite in the sky."]
    assert pick_caption("What color is the kite?", "red", captions) == captions[1]
    assert pick_caption("How many people are there?", "1", captions) == captions[1]
    assert pick_caption("Is there a giraffe?", "no", captions) is None
