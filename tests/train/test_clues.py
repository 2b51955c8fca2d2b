from dataclasses import replace

import numpy as np

from modeling_evqa import EvqaProcessor, load_pipeline
from processing.records import Record
from train.clues import find_clues, telling_things
from train.preparation import Preparation

ANSWERS = ["safe", "unsafe"] * 10
RATIONALES = {"safe": "the man wears a helmet", "unsafe": "the man has no helmet"}
RECORDS = [
    Record(str(n), "Is the man safe?", f"{n}.jpg", answers=[answer], rationales=[RATIONALES[answer]])
    for n, answer in enumerate(ANSWERS)
]


def sees(seen):
    """A grounder that finds these things where the answer is "safe", and nothing elsewhere."""
    return lambda record, things: [float(thing in seen and record.answers == ["safe"]) for thing in things]


def test_a_clue_comes_from_the_rationales_or_from_what_the_model_said_of_the_photos():
    assert find_clues(RECORDS, [], sees({"helmet"}), seed=0) == {"is the man safe": {"helmet": 0.5}}
    reply = Record("replay", "What is it?", "0.jpg", rationales=["there is a ladder"])
    assert find_clues(RECORDS, [reply], sees({"ladder"}), seed=0) == {"is the man safe": {"ladder": 0.5}}
    assert find_clues(RECORDS, [], sees({"ladder"}), seed=0) == {}


def test_what_the_question_names_is_looked_for_already():
    assert find_clues(RECORDS, [], sees({"man"}), seed=0) == {}


def test_a_rare_question_gets_no_clue():
    others = [replace(RECORDS[0], question=f"Is it number {n}?") for n in range(200)]
    assert find_clues([*RECORDS, *others], [], sees({"helmet"}), seed=0) == {}


def test_each_answer_can_have_its_own_clue():
    answers = ["A", "B", "C"] * 8
    log_odds = {thing: 1.0 * (np.array(answers) == kind) for thing, kind in [("cat", "A"), ("pen", "-"), ("bus", "C")]}
    assert telling_things(log_odds, answers) == {"cat": 0.5, "bus": 0.5}
    assert telling_things(log_odds, ["A"] * 24) == {}


def test_chance_seldom_makes_a_clue():
    generator = np.random.default_rng(0)
    trials = [{str(thing): generator.normal(size=20) for thing in range(10)} for _ in range(60)]
    assert sum(bool(telling_things(log_odds, ANSWERS)) for log_odds in trials) <= 6


def test_the_trained_model_looks_for_its_clues_on_that_question_alone(train, adapter, tmp_path, photo, monkeypatch):
    def presence(_, record, things):
        return [float(thing == "wall" and record.answers == ["red"]) for thing in things]

    monkeypatch.setattr(Preparation, "_presence", presence)
    monkeypatch.setattr("train.clues.FALSE_ALARM_RATE", 0.5)  # twelve records are few
    flags = ["--use-findings", "--max-steps", 1, "--replay", 0, "--validation-fraction", 0]
    assert "will look for: wall." in train(tmp_path / "run", *flags, start=["--model", adapter])
    explain = load_pipeline(tmp_path / "run", dtype="float32")
    photos = [explain.processor.load_photo(photo)] * 2
    taught, other = explain.findings(photos, ["what  COLOUR is the square", "Where is the square?"])
    assert taught.startswith("Detector: wall: ") and "; square: " in taught
    assert "wall" not in other
    explain.processor.save_pretrained(tmp_path / "saved")
    assert EvqaProcessor.from_pretrained(tmp_path / "saved").clues == {"what colour is the square": {"wall": 0.5}}
