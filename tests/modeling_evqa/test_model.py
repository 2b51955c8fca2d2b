"""The model's own arithmetic and settings. test_contract.py compares it with each backbone."""

import pytest
import torch

from modeling_evqa import EvqaConfig, EvqaModel, EvqaPipeline


def test_a_candidates_probability_is_what_training_sees(build, photo):
    model, processor = build()
    candidates = ["red", "a long green wall"]
    probabilities = []
    for answer in candidates:
        batch = processor(photo, ["What?"], answers=[answer])
        probabilities.append((-model(**batch).loss_dict["ans"].double() * (batch["labels"] >= 0).sum()).exp().item())
    generated = model.generate(
        **processor(photo, ["A?", "What?"]), candidates=processor.encode_candidates([[], candidates])
    )
    assert generated.choices == [None, probabilities.index(max(probabilities))]
    assert generated.probabilities[1] == pytest.approx(max(probabilities), rel=1e-3, abs=0)
    assert generated.scores[1] == pytest.approx(max(probabilities) / sum(probabilities))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_each_label_is_exactly_one_of_the_phrases(build, photo, preset):
    model, processor = build(preset)
    sentence = "a hot dog, a dog and a fire-hydrant"
    found = EvqaPipeline(model=model, processor=processor, device="cpu").ground(photo, sentence)
    assert {item["phrase"] for item in found} == {"hot dog", "dog", "fire-hydrant"}
    assert all(sentence[slice(*item["span"])] == item["phrase"] for item in found)


def test_ours_c_has_no_detector(build, batch_of, photo):
    model, processor = build(detector=None)
    assert not [name for name in model.state_dict() if "detector" in name or "grounding" in name]
    assert model(**batch_of(processor)).loss_dict["vr"] == 0
    assert EvqaPipeline(model=model, processor=processor, device="cpu")(photo, "What?")["evidence"] == []


def test_it_builds_on_the_meta_device(checkpoint):
    with torch.device("meta"):
        assert all(weight.is_meta for weight in EvqaModel(EvqaConfig.from_pretrained(checkpoint)).parameters())
    loaded = EvqaModel.from_pretrained(checkpoint)
    assert not any(tensor.is_meta for tensor in [*loaded.parameters(), *loaded.buffers()])


@pytest.mark.parametrize("settings", [{"format_version": 3}, {"answer_head": "other"}, {"rationale_beams": 0}])
def test_bad_configurations_are_refused(settings):
    with pytest.raises(ValueError, match=r"format 3|answer_head|rationale_beams"):
        EvqaConfig(**settings)
