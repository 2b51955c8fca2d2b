import copy

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from modeling_evqa.box_loss_evqa import phrase_losses
from modeling_evqa.grounder_evqa import Grounder, GrounderConfig
from processing.images_evqa import load_photo
from processing.phrasing_evqa import GroundingProcessor
from processing.tagger_evqa import Phrase
from tests.tiny import SIZES, VISION, bert_tokenizer, byte_tokenizer

WIDE = load_photo(Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 100, 3), dtype=np.uint8)))
KINDS = ["OwlViT", "Owlv2", "GroundingDino", "MMGroundingDino"]


def tiny_detector(kind):
    """The model, its own processor, and ours."""
    torch.manual_seed(0)
    if kind.startswith("Owl"):
        tokenizer = byte_tokenizer(wrapped=True)
        text = SIZES | {"vocab_size": len(tokenizer), "max_position_embeddings": 16, "pad_token_id": 0}
        text |= {"bos_token_id": tokenizer.eos_token_id - 1, "eos_token_id": tokenizer.eos_token_id}
        config = getattr(hf, f"{kind}Config")(text_config=text, vision_config=VISION, projection_dim=32)
        model = getattr(hf, f"{kind}ForObjectDetection")(config)
        for weight in [*model.box_head.parameters(), *model.class_head.parameters()]:
            torch.nn.init.normal_(weight, std=0.05)  # their own initialisation saturates every box and score
        images = getattr(hf, f"{kind}ImageProcessorPil")(size={"height": 32, "width": 32})
        return model.eval(), images, GroundingProcessor(images, tokenizer)
    config = getattr(hf, f"{kind}Config")(
        backbone_config=hf.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1], patch_size=8, out_indices=[1, 2]),
        text_config=SIZES | {"model_type": "bert", "vocab_size": 1030},
        **{f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")},
        **{"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_queries": 12, "num_feature_levels": 2},
    )
    model = getattr(hf, f"{kind}ForObjectDetection")(config)
    if kind.startswith("MM"):
        torch.nn.init.constant_(model.class_embed[-1].bias, -1.5)
    images = hf.GroundingDinoImageProcessorPil(size={"height": 64, "width": 64})
    return model.eval(), images, GroundingProcessor(images, bert_tokenizer(), query_template="{}.")


def grounder_on(model, **settings):
    return Grounder(GrounderConfig(detector_config=model.config, width=32, **settings), model).eval()


def ground(grounder, processor, sentences, phrases, **inputs):
    features = grounder.encode(processor.pixel_values(WIDE))
    return grounder(features, processor.encode(sentences, phrases, [0] * len(sentences)), **inputs)


def stirred(grounder):
    for weight in grounder.grounding_head.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    return grounder


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_an_untrained_head_gives_the_detectors_own_best_box(kind):
    model, images, processor = tiny_detector(kind)
    phrases = [[Phrase("x", 0, 1)]]
    found = ground(grounder_on(model), processor, ["x"], phrases)
    [ours] = processor.sightings(found, found.gate_logits, phrases, [WIDE.size])[0][0].evidence(threshold=0)

    ids, mask = processor.encode_queries(["x"])
    raw = model(pixel_values=processor.pixel_values(WIDE), input_ids=ids, attention_mask=mask)
    if "Dino" in kind:
        raw.logits = raw.logits[..., 1:2]  # the word's own token
    [own] = images.post_process_object_detection(raw, threshold=0, target_sizes=[WIDE.size[::-1]])
    best = own["scores"].argmax()
    assert ours["score"] == pytest.approx(float(own["scores"][best]), abs=1e-4)
    assert ours["box"] == pytest.approx(own["boxes"][best].clamp(min=0).minimum(torch.tensor([100, 60] * 2)), abs=0.06)


@pytest.mark.parametrize("kind", KINDS[2:])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@torch.no_grad()
def test_dino_in_half_precision_on_a_processor_still_finds_boxes(kind, dtype):
    model, _, processor = tiny_detector(kind)
    found = ground(grounder_on(model).to(dtype), processor, ["dog"], [[Phrase("dog", 0, 3)]])
    assert found.scores.isfinite().all() and found.boxes.isfinite().all()
    [[sighting]] = processor.sightings(found, found.gate_logits, [[Phrase("dog", 0, 3)]], [WIDE.size])
    assert len(sighting.evidence(threshold=0)) == 1


@pytest.mark.parametrize("kind", ["OwlViT", "GroundingDino"])
@torch.no_grad()
def test_a_batch_equals_single_sentences_and_a_phrase_is_read_in_its_own(kind):
    model, _, processor = tiny_detector(kind)
    grounder = stirred(grounder_on(model))
    sentences = ["the man on the left", "the man on the right holds a cup of tea", "it is raining"]
    phrases = processor.propose(sentences)
    together = ground(grounder, processor, sentences, phrases).scores
    alone = [ground(grounder, processor, [sentences[row]], [phrases[row]]).scores for row in (0, 1)]
    torch.testing.assert_close(together, torch.cat(alone), atol=1e-5, rtol=1e-3)
    assert not torch.allclose(alone[0][0], alone[1][0], atol=1e-4)


def test_the_decoders_states_join_a_trained_head_silently_and_then_get_the_gradient():
    model, _, processor = tiny_detector("OwlViT")
    alone, joined = stirred(grounder_on(model)), grounder_on(copy.deepcopy(model), decoder_width=8)
    joined.load_state_dict(alone.state_dict(), strict=False)
    features, states = alone.encode(processor.pixel_values(WIDE)), torch.randn(1, 8, requires_grad=True)
    labelled = processor.label("a dog", [{"phrase": "dog", "box": [10, 10, 50, 40]}])
    phrases = processor.encode_labelled([labelled], [0], [WIDE.size])
    torch.testing.assert_close(joined(features, phrases, states).scores, alone(features, phrases).scores)

    optimizer = torch.optim.Adam(joined.grounding_head.parameters(), lr=3e-3)
    losses = []
    for _ in range(20):
        optimizer.zero_grad()
        losses.append(joined.loss(joined(features, phrases, states), phrases).sum())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.7 * losses[0]
    assert states.grad.abs().sum() > 1e-4


def test_the_loss_of_a_boxed_an_absent_and_an_unlabelled_phrase():
    boxes = torch.tensor([[0.25, 0.5, 0.5, 1.0], [0.9, 0.5, 0.2, 1.0]]).expand(3, 2, 4)
    target = torch.tensor([[0.2, 0.5, 0.4, 1.0]])  # IoU and GIoU 0.8 with the first candidate; L1 0.15
    counts, presence = torch.tensor([1, 0, 0]), torch.tensor([1, 0, -1])
    losses = phrase_losses(torch.zeros(3, 2), boxes, torch.zeros(3), target, counts, presence)
    ln2 = float(np.log(2))  # the gate, each of two scores, and the ranking all stand at a half
    assert losses.tolist() == pytest.approx([4 * ln2 + 5 * 0.15 + 2 * 0.2, 3 * ln2, 0], abs=1e-5)


@torch.no_grad()
def test_the_grounder_and_its_processor_reload(tmp_path):
    model, _, processor = tiny_detector("Owlv2")
    grounder = stirred(grounder_on(model, rivals=3))
    grounder.grounding_head.rivals.normal_()
    grounder.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    again = Grounder.from_pretrained(tmp_path), GroundingProcessor.from_pretrained(tmp_path, processor.settings)
    sentences = ["two dogs and a cat"]
    expected = ground(grounder, processor, sentences, processor.propose(sentences))
    torch.testing.assert_close(ground(*again, sentences, again[1].propose(sentences)).scores, expected.scores)
    (tmp_path / "phrase_tagger/tagger.safetensors").write_bytes(b"cut")
    with pytest.raises(OSError, match="phrase_tagger folder is missing or damaged"):
        GroundingProcessor.from_pretrained(tmp_path, processor.settings)


def test_a_panorama_is_padded_and_its_boxes_still_map_to_the_original():
    processor = tiny_detector("OwlViT")[2]
    pixels = processor.pixel_values(load_photo(Image.new("RGB", (400, 100), "white")))[0, 0]
    assert pixels[:9].min() > pixels[12:].max()  # the photo is the top third of a 400 x 300 frame
    assert processor.to_pixels(torch.tensor([[0.5, 0.25, 0.5, 0.5]]), (400, 100)).tolist() == [[100, 0, 300, 100]]
    assert processor.frame((160, 90)) == (160, 90)
