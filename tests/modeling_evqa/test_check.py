import math
from types import SimpleNamespace

import pytest
import torch

from modeling_evqa import EvqaProcessor, load_model
from modeling_evqa.check_evqa import Check, best_supported, check_question, lowered
from processing.sightings_evqa import Sighting, findings_of
from processing.tagger_evqa import Phrase

CONFIG = SimpleNamespace(support_weights=(1.0, 1.0, 0.0), support_threshold=0.25)
SENTENCE = "a man in a hard hat"


def sighting(text, log_odds, lefts=(10,), is_plural=False):
    start = max(SENTENCE.find(text), 0)
    corners = torch.tensor([[left, 0.0, left + 10, 10] for left in lefts])
    phrase = Phrase(text, start, start + len(text), is_plural)
    return Sighting(phrase, torch.full((len(lefts),), 0.5), corners, (100, 50), log_odds)


def check(agreement, hat):
    return Check(SENTENCE, [sighting("man", 5.0), sighting("hard hat", hat)], agreement, CONFIG)


def test_findings_say_how_sure_how_many_and_where():
    seen = [sighting("cup", -3), sighting("chair", 0.5, [70]), sighting("people", 4, [0, 30, 60], is_plural=True)]
    assert findings_of(seen, 0.2) == "Detector: cup: not found; chair: likely 1 right; people: found 3."
    assert findings_of([], 0.2) is None
    assert findings_of([], 0.2, is_blank=True) == "Detector: anything: not found."


def test_the_checks_question_is_trained_as_it_is_asked_without_findings(explain, photo):
    explain.processor.use_findings = True
    photos = [explain.processor.load_photo(photo)] * 2
    checked, asked = explain.findings(photos, [check_question("a dog is here"), "Is a dog here?"])
    assert checked is None and "dog" in asked
    assert explain.findings(photos[:1], [check_question("a dog is here")]) == [None]


def test_a_missing_thing_is_listed_and_loses_its_box():
    missing = check(agreement=5.0, hat=-3.0)
    assert missing.support == pytest.approx(1 / (1 + math.exp(-2)))
    assert missing.unsupported == [{"phrase": "hard hat", "span": [11, 19]}]
    assert [item["phrase"] for item in missing.evidence(0.2)] == ["man"]
    assert [item["phrase"] for item in missing.evidence(0)] == ["man", "hard hat"]


def test_a_false_sentence_about_things_that_are_there_is_listed_whole():
    assert check(agreement=-5.0, hat=2.0).unsupported == [{"phrase": SENTENCE, "span": [0, 19]}]
    assert check(agreement=1.0, hat=0.0).unsupported == []


def test_other_beams_are_checked_only_when_the_first_is_in_doubt():
    agreements, asked = {"sure": 2.0, "better": 9.0, "invented": -9.0, "weak": -3.5, "true": 0.0}, []

    def checks(photos, sentences):
        asked.extend(sentences)
        return [Check(sentence, [], agreements[sentence], CONFIG) for sentence in sentences]

    chosen = best_supported(checks, [None, None], [["sure", "better"], ["invented", "weak", "true"]])
    assert [one.sentence for one in chosen] == ["sure", "true"]
    assert "better" not in asked


def test_only_a_doubtful_reason_lowers_the_score():
    assert lowered(0.9, support=0.8, penalty=1.0) == 0.9
    assert lowered(0.9, support=0.1, penalty=1.0) == pytest.approx(0.5, abs=1e-5)


def test_the_check_reads_the_models_own_yes_against_its_no(explain, photo):
    loaded, processor = explain.processor.load_photo(photo), explain.processor
    logits = explain.model(**processor(images=[photo], text=[check_question("a red square")])).logits[0]
    yes, no = processor.answer_ids("yes")[0], processor.answer_ids("no")[0]
    assert yes != no
    assert explain.checks([loaded], ["a red square"])[0].agreement == pytest.approx(
        logits[yes].item() - logits[no].item(), abs=1e-4
    )
    assert explain.check(photo, "a red square").keys() == {"support", "evidence", "unsupported"}
    with pytest.raises(ValueError, match="the sentence is empty"):
        explain.check(photo, " ")


def test_ones_own_loop_gets_the_pipelines_prompt(checkpoint, explain, photo):
    question = "Is the dog near a wall?"
    model, processor = load_model(checkpoint)
    processor.use_findings = explain.processor.use_findings = True
    [findings] = explain.findings([processor.load_photo(photo)], [question])
    assert findings.startswith("Detector: dog: ") and "; wall: " in findings
    prompt = processor.prompt_ids(question, findings)
    batch = processor(images=[photo], text=[question], answers=["no"])
    assert batch["input_ids"][0, : len(prompt)].tolist() == prompt
    [answer_ids] = model.generate(**processor(images=[photo], text=[question])).answer_ids
    assert processor.decode_answer(answer_ids) == explain(photo, question)["answer"]
    with pytest.warns(UserWarning, match="use_model"):
        EvqaProcessor.from_pretrained(checkpoint, use_findings=True)(images=[photo], text=[question])
