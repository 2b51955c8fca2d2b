import copy
import sys

import pytest
import torch

from modeling_evqa import load_pipeline, runtime
from tests.results import assert_same

needs_runtime = pytest.mark.skipif(not runtime.is_available(torch.device("cpu")), reason="needs OpenVINO on x86")


@needs_runtime
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_converted_parts_agree_with_torch(build, photo, tmp_path, preset):
    model, processor = build(preset)
    batch = processor([photo, photo.with_name("1.png")], ["Why?", "What colour is the square?"])
    with torch.no_grad():
        expected = model(**batch).logits
        runtime.convert(model, processor, tmp_path)
        model.runtime = runtime.Runtime(model, tmp_path)
        logits = model(**batch).logits
    assert model.runtime.requests.keys() == {"image", "decoder"}
    assert 0 < (logits - expected).norm() / expected.norm() < 0.1  # int8 weights
    assert sys.modules["openvino_telemetry"] is None


@needs_runtime
def test_the_default_path_is_built_once_and_ignores_neighbours(checkpoint, photo, capsys):
    load_pipeline(checkpoint, device="cpu")
    capsys.readouterr()
    explain = load_pipeline(checkpoint, device="cpu", ground_on="question", num_beams=2)
    assert "Preparing" not in capsys.readouterr().err
    questions = ["A dog?", "What colour is the square near the wall?"]
    assert_same(explain(photo, questions), explain(photo, questions, batch_size=1))
    assert explain.model.runtime.requests.keys() == {"image", "regions", "decoder"}


@needs_runtime
def test_a_cap_on_the_instruction_set_gives_float32_towers(checkpoint, photo, fresh_python):
    code = f"""
import json
from modeling_evqa import load_pipeline
explain = load_pipeline({str(checkpoint)!r}, device="cpu")
explain({str(photo)!r}, "Why?")
tower = explain.model.runtime.requests["image"].get_compiled_model()
print(json.dumps(tower.get_property("INFERENCE_PRECISION_HINT").get_type_name()))
"""
    assert fresh_python(code, with_package=True, ONEDNN_MAX_CPU_ISA="AVX2") == "f32"


@needs_runtime
def test_a_follow_up_question_skips_the_photos_tokens(checkpoint, photo, monkeypatch):
    explain, lengths = load_pipeline(checkpoint, device="cpu"), []
    infer = explain.model.runtime._infer
    monkeypatch.setattr(
        explain.model.runtime, "_infer", lambda name, inputs: lengths.append(len(inputs)) or infer(name, inputs)
    )
    first = explain(photo, "Why?")
    assert runtime.START_INPUTS in lengths
    explain(photo.with_name("1.png"), "Why?")
    lengths.clear()
    assert explain(photo, "Why?") == first and min(lengths) > runtime.START_INPUTS


@needs_runtime
def test_changed_weights_are_never_served_stale(checkpoint, explain, photo, batch_of):
    fast = load_pipeline(checkpoint, device="cpu")
    assert fast.model(**batch_of(fast.processor)).loss.requires_grad
    assert copy.deepcopy(fast.model).runtime is None
    with torch.no_grad():
        for pipe in (fast, explain):
            pipe.model.decoder.lm_head.weight.neg_()
    assert fast(photo, "Why?")["answer"] == explain(photo, "Why?")["answer"]
