import copy
import sys

import pytest
import torch

from modeling_evqa import fast, load_pipeline
from modeling_evqa.fast import conversion, int8
from tests.results import assert_same

needs_runtime = pytest.mark.skipif(not fast.is_available(torch.device("cpu")), reason="needs OpenVINO on x86")


def compiled(model):
    return {name for name, graph in model.runtime.graphs.items() if "request" in vars(graph)}


@needs_runtime
@pytest.mark.parametrize("merge_patches", [False, True])
def test_converted_parts_agree_with_torch(build, photo, tmp_path, monkeypatch, merge_patches):
    """Without int8 weights, so that the two must agree tightly, through every way of branching the cache."""
    monkeypatch.setattr(conversion, "quantise_weights", lambda graph: None)
    monkeypatch.setattr(int8, "prefers_int8", lambda: False)
    model, processor = build(head={"reads_decoder": True})
    model.config.merge_patches = merge_patches
    torch.nn.init.normal_(model.vlm.model.connector.modality_projection.proj.weight)  # so that the photo matters
    photos = [photo, photo.with_name("1.png"), photo, None]
    batch = processor(photos, ["Why?", "What colour is the square?", "A dog?", "Red?"])
    options = {"num_beams": 3, "candidates": processor.encode_candidates([[], ["red", "a green wall"] * 9, [], []])}
    expected = model.generate(**batch, **options)
    fast.convert(model, processor, tmp_path)
    model.runtime = fast.Runtime(model, fast.Build(tmp_path))
    model.runtime.graphs["image"].options = {"INFERENCE_PRECISION_HINT": "f32"}
    for rows in (4, 3, 3):  # with a row that has no photo, without, and with the photos remembered
        some = processor(photos[:rows], ["Why?", "What colour is the square?", "A dog?", "Red?"][:rows])
        found = model.generate(**some, **options | {"candidates": options["candidates"][:rows]})
        assert (found.answer_ids, found.rationale_ids) == (expected.answer_ids[:rows], expected.rationale_ids[:rows])
        assert found.candidate_log_probs[1] == pytest.approx(expected.candidate_log_probs[1], abs=1e-3)
    assert compiled(model) == {"image", "decoder"} and sys.modules["openvino_telemetry"] is None


@needs_runtime
def test_the_int8_tower_stays_close_and_is_for_models_that_merge(build, photo, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "prefers_int8", lambda: True)
    model, processor = build()
    assert not fast.takes_int8_towers(model)
    model.config.merge_patches = processor.image_splitting = True
    prepared = processor.prepare_photo(processor.load_photo(photo))
    expected = model.encode_image(*prepared)["listed_features"]
    fast.convert(model, processor, tmp_path, ["image"])
    model.runtime = fast.Runtime(model, fast.Build(tmp_path))
    features = model.encode_image(*prepared)["listed_features"]
    assert 0 < (features - expected).norm() / expected.norm() < 0.02
    model.vlm.model.vision_model.encoder.layers[0].mlp.fc1.weight.data.zero_()  # unseen, and never read
    assert torch.equal(model.encode_image(*prepared)["listed_features"], features)


@needs_runtime
@torch.no_grad()
def test_the_int8_detector_stays_close_until_its_weights_change(build, photo, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "prefers_int8", lambda: True)
    model, processor = build()
    model.config.merge_patches = True
    pixels = processor.grounding.pixel_values(processor.load_photo(photo))
    exact = model.encode_regions(pixels)
    fast.convert(model, processor, tmp_path, ["regions"])
    model.runtime = fast.Runtime(model, fast.Build(tmp_path))
    assert 0 < (model.encode_regions(pixels) - exact).norm() / exact.norm() < 0.05
    model.detector.towers.text_projection.weight.neg_()
    assert torch.equal(model.encode_regions(pixels), exact)


@needs_runtime
def test_int8_weights_stay_close(checkpoint, explain, photo):
    batch = explain.processor(photo, "What colour is the square?")
    with torch.no_grad():
        logits, expected = load_pipeline(checkpoint, device="cpu").model(**batch).logits, explain.model(**batch).logits
    assert 0 < (logits - expected).norm() / expected.norm() < 0.05


@needs_runtime
def test_the_default_path_is_built_once_and_ignores_neighbours(checkpoint, photo, capsys):
    load_pipeline(checkpoint, device="cpu")
    capsys.readouterr()
    explain = load_pipeline(checkpoint, device="cpu", ground_on="question", num_beams=2)
    assert "Preparing" not in capsys.readouterr().err
    questions = ["A dog?", "What colour is the square near the wall?"]
    assert_same(explain(photo, questions), explain(photo, questions, batch_size=1))
    assert compiled(explain.model) == {"image", "regions", "decoder"}


@needs_runtime
def test_a_cap_on_the_instruction_set_gives_float32_towers(checkpoint, photo, fresh_python):
    code = f"""
import json
from modeling_evqa import load_pipeline
explain = load_pipeline({str(checkpoint)!r}, device="cpu")
explain({str(photo)!r}, "Why?")
tower = explain.model.runtime.graphs["image"].request.get_compiled_model()
print(json.dumps(tower.get_property("INFERENCE_PRECISION_HINT").get_type_name()))
"""
    assert fresh_python(code, with_package=True, ONEDNN_MAX_CPU_ISA="AVX2") == "f32"


@needs_runtime
def test_a_signal_is_handled_after_compiled_parts_are_freed(build, tmp_path, fresh_python):
    fast.convert(*build(), tmp_path, ["decoder"])
    code = f"""
import pathlib, signal
from modeling_evqa import fast
first, second = (fast.Build(pathlib.Path({str(tmp_path)!r})).compile() for _ in range(2))
del first, second
signal.signal(signal.SIGTERM, lambda *_: print('"handled"'))
signal.raise_signal(signal.SIGTERM)
"""
    assert fresh_python(code, with_package=True) == "handled"


@needs_runtime
def test_a_follow_up_question_skips_the_photos_tokens(checkpoint, photo, monkeypatch):
    explain, firsts = load_pipeline(checkpoint, device="cpu"), []
    graph = explain.model.runtime.graphs["decoder"]
    infer = graph.infer
    monkeypatch.setattr(graph, "infer", lambda inputs: firsts.append(int(inputs[2].min())) or infer(inputs))
    first = explain(photo, "Why?")
    assert firsts.count(0) == 1  # the lowest position read
    explain(photo.with_name("1.png"), "Why?")
    firsts.clear()
    assert explain(photo, "Why?") == first
    explain([photo, photo.with_name("1.png")], "Is it red?", candidates=["yes", "no"])
    assert min(firsts) > 0


@needs_runtime
def test_changed_weights_are_never_served_stale(checkpoint, explain, photo, batch_of):
    quick = load_pipeline(checkpoint, device="cpu")
    assert quick.model(**batch_of(quick.processor)).loss.requires_grad
    assert copy.deepcopy(quick.model).runtime is None
    with torch.no_grad():
        for pipe in (quick, explain):
            pipe.model.vlm.lm_head.weight.neg_()
    assert quick(photo, "Why?")["answer"] == explain(photo, "Why?")["answer"]
