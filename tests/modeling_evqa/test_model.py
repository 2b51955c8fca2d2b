"""The model against the libraries' own runs of the same backbones."""

import pytest
import torch
import transformers as hf

from modeling_evqa import EvqaConfig, EvqaModel, EvqaPipeline


def test_the_answer_is_the_backbones_own(build, backbones, photo):
    model, processor = build()
    batch = processor(photo, "What colour?")
    vlm = hf.AutoModelForImageTextToText.from_pretrained(backbones["default"]["vlm"])
    vlm.config.image_token_id = vlm.model.image_token_id = processor.tokenizer.convert_tokens_to_ids("<image>")
    ids = torch.cat(
        [batch["prefix_ids"].masked_fill(batch["prefix_slots"], vlm.config.image_token_id), batch["input_ids"]], 1
    )
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "pixel_values": batch["pixel_values"][None]}
    torch.testing.assert_close(model(**batch).logits, vlm(**inputs).logits[:, -1], atol=1e-4, rtol=1e-4)
    expected = vlm.generate(**inputs, max_new_tokens=3, do_sample=False, eos_token_id=processor.end_token_id)
    assert model.generate(**batch).answer_ids == expected[:, ids.shape[1] :].tolist()


def test_a_candidates_probability_is_what_training_sees(build, photo):
    model, processor = build()
    candidates = ["red", "a long green wall"]
    probabilities = []
    for answer in candidates:
        batch = processor(photo, ["What?"], answers=[answer])
        probabilities.append((-model(**batch).loss_dict["ans"].double() * (batch["labels"] >= 0).sum()).exp().item())
    generated = model.generate(**processor(photo, ["A?", "What?"]), **processor.encode_candidates([[], candidates]))
    assert generated.choices == [None, probabilities.index(max(probabilities))]
    assert generated.probabilities[1] == pytest.approx(max(probabilities), rel=1e-3, abs=0)
    assert generated.scores[1] == pytest.approx(max(probabilities) / sum(probabilities))


def ground(model, processor, photo, sentence):
    inputs = processor.encode_phrases([sentence], [processor.propose_phrases(sentence)])
    pixels = processor.detector_pixel_values(processor.load_photo(photo))
    return inputs, pixels, model.ground(**inputs, photo_index=torch.tensor([0]), detector_pixel_values=pixels)


def test_an_untrained_head_gives_owls_own_boxes(build, photo):
    model, processor = build()
    inputs, pixels, ours = ground(model, processor, photo, "a dog near the wall")
    theirs = model.detector.model(inputs["query_ids"], pixels, inputs["query_mask"])
    scores, places = theirs.logits[0].T.sigmoid().sort(descending=True)
    torch.testing.assert_close(ours.scores, scores)
    torch.testing.assert_close(ours.boxes, theirs.pred_boxes[0][places])


def test_an_untrained_head_gives_dinos_own_boxes(build, photo):
    model, processor = build("paper")
    _, pixels, ours = ground(model, processor, photo, "a dog near the ox")
    text = processor.parts["detector_tokenizer"]("dog. ox.", return_tensors="pt")["input_ids"]  # [CLS] d o g . o x .
    theirs = model.detector.model(pixel_values=pixels, input_ids=text)
    logits, places = torch.stack([theirs.logits[0, :, 1:4].mean(1), theirs.logits[0, :, 5:7].mean(1)]).sort(
        descending=True
    )
    torch.testing.assert_close(ours.logits, logits, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.boxes[:, 0], theirs.pred_boxes[0][places[:, 0]])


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


@pytest.mark.parametrize("settings", [{"format_version": 2}, {"answer_head": "other"}, {"rationale_beams": 0}])
def test_bad_configurations_are_refused(settings):
    with pytest.raises(ValueError, match=r"format 2|answer_head|rationale_beams"):
        EvqaConfig(**settings)
