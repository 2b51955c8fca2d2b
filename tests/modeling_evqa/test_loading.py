"""What a Transformers user tries first."""

import json
import pickle
import shutil

import datasets
import pytest
import torch
import transformers as hf
from peft import PeftModel, get_peft_model
from safetensors.torch import load_file

from modeling_evqa import EvqaModel, load_model, load_pipeline, loading, lora_config
from modeling_evqa.adapters import WEIGHTS, adapter_weights, write_adapter_weights
from modeling_evqa.manifest import Manifest

ON_TORCH = {"dtype": "float32", "device": "cpu"}


def assert_same_model(model, other):
    torch.testing.assert_close(model.state_dict(), other.state_dict(), atol=0, rtol=0)


def test_transformers_opens_an_adapter_folder(adapter, photo):
    expected = load_pipeline(adapter, **ON_TORCH)
    assert hf.pipeline("explainable-vqa", model=adapter, device="cpu")(photo, "Why?") == expected(photo, "Why?")
    for loader in (hf.AutoModel, EvqaModel):
        model = loader.from_pretrained(adapter, rationale_beams=2, alignment_weight=0.0)
        assert_same_model(model, expected.model)
        assert (model.config.rationale_beams, model.config.alignment_weight) == (2, 0.0)
    assert hf.AutoModel.from_pretrained(adapter, dtype=torch.bfloat16).vlm.dtype == torch.bfloat16


def test_peft_refuses_our_adapter_on_a_merged_model_and_loads_its_own(adapter, tmp_path, batch_of):
    with pytest.raises(ValueError, match=r"load_model\(ADAPTER\)"):
        PeftModel.from_pretrained(load_model(adapter)[0], adapter)
    model, processor = load_model(adapter)
    own = get_peft_model(model, lora_config(model, init_lora_weights=False)).eval()
    own.save_pretrained(tmp_path)
    batch = batch_of(processor)
    again = PeftModel.from_pretrained(load_model(adapter)[0], tmp_path)
    torch.testing.assert_close(again(**batch).logits, own(**batch).logits)


@pytest.mark.parametrize(
    "options",
    [{"use_rslora": True}, {"use_dora": True}, {"target_modules": r".*text_model.*q_proj|x", "rank": 2}],
    ids=str,
)
def test_an_adapters_whole_lora_config_is_honoured(adapter, tmp_path, batch_of, options):
    folder = shutil.copytree(adapter, tmp_path / "adapter")
    model, processor = loading.load_bases(Manifest.read(adapter))
    adapted = get_peft_model(model, lora_config(model, init_lora_weights=False, **options)).eval()
    adapted.active_peft_config.save_pretrained(folder)
    write_adapter_weights(adapter_weights(adapted), folder / WEIGHTS)
    batch = batch_of(processor)
    torch.testing.assert_close(load_model(folder)[0](**batch).logits, adapted(**batch).logits, atol=1e-4, rtol=1e-4)


@pytest.fixture(params=["checkpoint", "adapter", "plain"])
def source(request, checkpoint, adapter, backbones, monkeypatch):
    monkeypatch.setattr(loading, "DEFAULT_MODEL", adapter)
    return {"checkpoint": checkpoint, "adapter": adapter, "plain": backbones["default"]["vlm"]}[request.param]


def test_loading_options_reach_the_backbone(source, photo):
    explain = load_pipeline(source, attn_implementation="eager", device_map="cpu")
    assert explain.model.vlm.get_decoder().config._attn_implementation == "eager" and explain.model.runtime is None
    plain = load_pipeline(source, **ON_TORCH)
    assert plain.model.vlm.get_decoder().config._attn_implementation == "sdpa"
    assert explain(photo, "A dog?", ground_on="question") == plain(photo, "A dog?", ground_on="question")


def test_quantization_reaches_the_backbone_alone(source, photo):
    layers = pytest.importorskip("bitsandbytes").nn
    explain = load_pipeline(source, quantization_config=hf.BitsAndBytesConfig(load_in_4bit=True), **ON_TORCH)
    quantised = [name for name, module in explain.model.named_modules() if isinstance(module, layers.Linear4bit)]
    assert any("text_model" in name for name in quantised) and all(name.startswith("vlm.model.") for name in quantised)
    assert explain(photo, "A dog?", ground_on="question", threshold=0)["evidence"][0]["phrase"] == "dog"


def test_weights_load_straight_into_their_precision(source, monkeypatch):
    asked, load = [], hf.PreTrainedModel.from_pretrained.__func__

    def spy(cls, *arguments, **options):
        asked.append(options["dtype"])
        return load(cls, *arguments, **options)

    monkeypatch.setattr(hf.PreTrainedModel, "from_pretrained", classmethod(spy))
    model, _ = load_model(source, dtype="bfloat16")
    assert set(asked) == {torch.bfloat16}
    for name, weight in model.named_parameters():
        is_head = name.startswith(("alignment_head", "grounder.grounding_head"))
        assert weight.dtype == (torch.float32 if is_head else torch.bfloat16), name


def test_a_misspelt_argument_raises(checkpoint, adapter, explain, photo):
    batch = explain.processor(photo, "Why?")
    for call in (
        lambda: load_model(checkpoint, devise_map="cpu"),
        lambda: load_pipeline(checkpoint, treshold=0.1),
        lambda: hf.AutoModel.from_pretrained(checkpoint, devise_map="cpu"),
        lambda: hf.AutoModel.from_pretrained(adapter, devise_map="cpu"),
        lambda: explain(photo, "Why?", treshold=0.1),
        lambda: explain.processor(photo, "Why?", rationale=["a dog"]),
        lambda: explain.model(**batch, label=None),
        lambda: explain.model.generate(**batch, num_beam=2),
    ):
        with pytest.raises((TypeError, ValueError), match=r"devise_map|treshold|rationale|label|num_beam"):
            call()


def test_trainer_evaluates_with_compute_metrics(build, batch_of, tmp_path):
    model, processor = build()

    def compute_metrics(prediction):
        logits, labels = torch.tensor(prediction.predictions[:, :-1]), torch.tensor(prediction.label_ids[:, 1:])
        return {"tokens": int((labels >= 0).sum()), "nll": float(torch.nn.functional.cross_entropy(logits.mT, labels))}

    trainer = hf.Trainer(
        get_peft_model(model, lora_config(model)),
        hf.TrainingArguments(tmp_path, per_device_eval_batch_size=1, remove_unused_columns=False, use_cpu=True),
        data_collator=lambda counts: batch_of(processor, counts[0], evidence=None, answers=None),
        compute_metrics=compute_metrics,
    )
    metrics, one = trainer.evaluate([1, 1]), batch_of(processor, 1, answers=None)
    assert metrics["eval_tokens"] == 2 * (one.labels >= 0).sum()
    assert metrics["eval_nll"] == pytest.approx(model(**one).loss_dict["tr"].item(), rel=1e-4)


def test_a_pipeline_is_pickled_as_its_source_until_its_weights_change(checkpoint, photo):
    explain = load_pipeline(checkpoint, ground_on="question", token="hf_secret", **ON_TORCH)
    explain.model.config.calibration, explain.processor.image_splitting = [0.0, 0.0], True
    expected, pickled = explain(photo, "A dog?"), pickle.dumps(explain)
    assert len(pickled) < 10_000 and b"hf_secret" not in pickled
    assert pickle.loads(pickled)(photo, "A dog?") == expected
    table = datasets.Dataset.from_list([{"image": str(photo), "question": "A dog?"}])
    assert table.map(lambda row: {"answer": explain(row)["answer"]})[0]["answer"] == expected["answer"]
    with torch.no_grad():
        explain.model.vlm.lm_head.weight.neg_()
    assert pickle.loads(pickle.dumps(explain))(photo, "A dog?") == explain(photo, "A dog?") != expected


def test_an_adapter_names_no_local_path_and_finds_its_backbones_from_elsewhere(adapter, backbones, tmp_path):
    private = str(adapter.parent).encode()
    assert [file.name for file in adapter.rglob("*") if file.is_file() and private in file.read_bytes()] == []
    assert json.loads((adapter / "run.json").read_text())["settings"]["backbones"] == {"vlm": "vlm", "detector": "owl"}
    moved = shutil.copytree(adapter, tmp_path / "a/b/c")
    assert_same_model(load_model(moved)[0], load_model(adapter)[0])


def test_a_damaged_adapter_is_named(adapter, tmp_path):
    folder = shutil.copytree(adapter, tmp_path / "adapter")
    weights = load_file(adapter / WEIGHTS)
    write_adapter_weights({name: t for name, t in weights.items() if "q_proj" not in name}, folder / WEIGHTS)
    with pytest.raises(ValueError, match=r"lacks 4 tensors, such as .*q_proj"):
        load_model(folder)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_half_precision_checkpoint_loads_whole_at_either_precision(build, photo, tmp_path, preset):
    model, processor = build(preset)
    model.bfloat16().save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    assert {weight.dtype for weight in load_model(tmp_path)[0].parameters()} == {torch.float32}
    half = load_pipeline(tmp_path, dtype="bfloat16", device="cpu")
    assert half(photo, "A dog?", ground_on="question")["evidence"] and half.model.vlm.dtype == torch.bfloat16
