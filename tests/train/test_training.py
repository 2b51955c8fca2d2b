import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from modeling_evqa import load_model, load_pipeline, loading
from modeling_evqa.adapters import WEIGHTS, attach_adapter
from modeling_evqa.loading import load_bases
from modeling_evqa.manifest import Manifest
from train.settings import TrainSettings, recipe_names

NOT_TRAINED = ("cross_projection", "load_with_evqa")


def history(folder):
    return json.loads((folder / "losses.json").read_text())["training"]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_all_four_losses_fall_and_only_lora_and_heads_train(train, bare, tmp_path, preset):
    rates = ["--learning-rate", 3e-3, "--head-learning-rate", 3e-3]  # L_ta's head must keep up with its moving target
    log = train(tmp_path, "--max-steps", 10, "--batch-size", 12, *rates, start=bare(preset))
    first, *_, last = history(tmp_path)
    assert all(last[term] < first[term] for term in ("ans", "tr", "vr", "ta"))
    weights = load_file(tmp_path / WEIGHTS)
    assert not [name for name in weights if "encoder" in name or "detector" in name or "connector" in name]
    assert all(".decoder." in name or ".text_model." in name for name in weights if "lora" in name)
    count = sum(tensor.numel() for name, tensor in weights.items() if not name.endswith(NOT_TRAINED))
    assert f"Training {count:,} parameters" in log
    assert "truncated rationales: 0" in log and "not calibrated" in log
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["seed"] == 0
    assert (tmp_path / "losses.png").exists() and not (tmp_path / "checkpoints").exists()


def test_gpt2_learns_to_stop(train, bare, tmp_path, squares):
    flags = ["--no-grounding", "--max-steps", 120, "--learning-rate", 1e-2, "--head-learning-rate", 3e-3]
    train(tmp_path, *flags, "--validation-fraction", 0, start=bare("paper"))
    result = load_pipeline(tmp_path, dtype="float32")(squares.with_name("1.png"), "What colour is the square??")
    assert (result["answer"], result["rationale"]) == ("green", "the square is green near the wall")


def test_an_adapter_moves_merges_and_exports(train, evqa, tmp_path, photo, batch_of, fresh_python):
    train(tmp_path / "run", "--max-steps", 4, "--learning-rate", 1e-2, "--box-threshold", 0, "--ground-on", "question")
    adapter = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert evqa("export", tmp_path / "whole", "--model", adapter)[0] == 0
    assert not list((tmp_path / "whole").glob("*adapter*"))
    assert not [file for file in (tmp_path / "whole").glob("*.*") if str(tmp_path.parent).encode() in file.read_bytes()]
    assert "records.jsonl" in (tmp_path / "whole/README.md").read_text()

    base, processor = load_bases(Manifest.read(adapter))
    unmerged, (merged, _) = attach_adapter(base, adapter).eval(), load_model(tmp_path / "whole")
    batch = batch_of(processor)
    torch.testing.assert_close(merged(**batch).logits, unmerged(**batch).logits, atol=1e-4, rtol=0)
    for name, tensor in load_file(adapter / WEIGHTS).items():
        assert "_head." not in name or torch.equal(merged.state_dict()[name.removeprefix("base_model.model.")], tensor)

    expected = load_pipeline(adapter, dtype="float32", device="cpu")(photo, "A square?")
    assert expected["evidence"]
    code = f"""
import json, transformers
pipe = transformers.pipeline(model="whole", trust_remote_code=True, device="cpu")
processors = [transformers.AutoProcessor.from_pretrained(name, trust_remote_code=True) for name in ("whole", "moved")]
photo = {str(photo)!r}
print(json.dumps([pipe(photo, "A square?"), ["pixel_values" in p(photo, "Why?") for p in processors]]))
"""
    assert fresh_python(code) == [expected, [True, True]]


def test_fine_tuning_continues_an_adapter_and_then_needs_only_the_backbones(train, tmp_path, photo):
    train(tmp_path / "a", "--max-steps", 2)
    train(tmp_path / "b", "--max-steps", 2, "--only-grounding", start=["--model", tmp_path / "a"])
    before, after = (load_file(tmp_path / name / WEIGHTS) for name in "ab")
    assert before.keys() == after.keys()
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed and all("grounding_head" in name for name in changed)
    shutil.rmtree(tmp_path / "a")
    assert load_pipeline(tmp_path / "b")(photo, "Why?")["answer"]


def test_changed_base_weights_are_refused(train, checkpoint, tmp_path, build):
    base, (model, _) = shutil.copytree(checkpoint, tmp_path / "base"), build()
    torch.nn.init.constant_(model.vlm.lm_head.weight, 0.5)  # or an equal copy from another test would rightly serve
    model.save_pretrained(base)
    train(tmp_path / "out", "--max-steps", 1, start=["--model", base])
    torch.nn.init.ones_(model.vlm.lm_head.weight)
    model.save_pretrained(base)
    with pytest.raises(ValueError, match="not those that this adapter was trained on"):
        load_model(tmp_path / "out")


@pytest.mark.parametrize("recipe", recipe_names())
def test_each_recipe_runs(train, tmp_path, recipe):
    train(tmp_path, "--recipe", recipe, "--max-steps", 2)
    assert len(history(tmp_path)) == 2
    assert (load_model(tmp_path)[0].detector is None) == recipe.startswith("ours-c")


def test_mixed_precision(squares, bare, tmp_path, fresh_python):
    flags = ["train", str(squares), "--out", "out", *bare(), "--mixed-precision", "bf16", "--max-steps", "2"]
    assert fresh_python(f"from evqa_cli.main import main; print(main({flags}))", with_package=True) == 0
    assert history(tmp_path / "out")[-1]["loss"] > 0


def test_findings_and_replay_work_in_mixed_precision(squares, adapter, tmp_path, fresh_python):
    flags = ["train", str(squares), "--out", "out", "--model", str(adapter), "--use-findings", "--max-steps", "1"]
    flags += ["--mixed-precision", "bf16"]
    assert fresh_python(f"from evqa_cli.main import main; print(main({flags}))", with_package=True) == 0
    assert Manifest.read(tmp_path / "out").processor["use_findings"] and history(tmp_path / "out")[-1]["loss"] > 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU has its own default")
def test_a_processor_with_bfloat16_trains_in_it(squares, bare, fresh_python):
    flags = ["train", str(squares), "--out", "out", *bare(), "--max-steps", "2"]
    code = f"""
import json, os
from accelerate.state import AcceleratorState
from evqa_cli.main import main
from modeling_evqa import fast
del os.environ["ACCELERATE_MIXED_PRECISION"]
fast.has_bfloat16 = lambda: True
print(json.dumps([main({flags}), AcceleratorState().mixed_precision]))
"""
    assert fresh_python(code, with_package=True) == [0, "bf16"]


def test_a_handful_of_validation_records_does_not_choose_the_weights(train, tmp_path, monkeypatch):
    monkeypatch.setattr("train.checkpoints.Progress.best", property(lambda progress: progress.validation[0]))
    assert "Kept step 6," in train(tmp_path / "few", "--epochs", 2)
    monkeypatch.setattr("train.loop.FEWEST_TO_CHOOSE_BY", 1)
    assert "Kept step 3," in train(tmp_path / "enough", "--epochs", 2)
    assert (tmp_path / "few" / WEIGHTS).read_bytes() != (tmp_path / "enough" / WEIGHTS).read_bytes()


def test_few_records_get_more_epochs():
    assert [TrainSettings().sized_for(records).epochs for records in (5, 25, 50, 200)] == [10, 8, 5, 3]


def test_enough_validation_records_calibrate(train, squares, tmp_path):
    rows = [json.loads(line) for line in squares.read_text().splitlines()]
    lines = [json.dumps(row | {"id": index}) for index, row in enumerate(rows * 9)]
    (tmp_path / "held.jsonl").write_text("\n".join(lines))
    train(tmp_path / "out", "--max-steps", 1, "--validation", tmp_path / "held.jsonl", "--images", squares.parent)
    assert len(load_model(tmp_path / "out")[0].config.calibration) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": "absent.png"}, "absent.png"),
        ({"image": "records.jsonl"}, "not an image"),
        ({"evidence": [{"phrase": "square", "box": [70, 0, 90, 9]}]}, "64 x 48"),
        ({"answer": None, "rationale": None, "evidence": None}, "no answer, rationale or evidence"),
    ],
    ids=range(4),
)
def test_a_bad_record_is_named_before_anything_is_written(evqa, squares, tmp_path, change, cause):
    (tmp_path / "bad.jsonl").write_text(json.dumps(json.loads(squares.read_text().splitlines()[5]) | change))
    status, _, error = evqa(
        "train", tmp_path / "bad.jsonl", "--images", squares.parent, "--box-format", "xyxy", "--out", tmp_path / "out"
    )
    assert status == 1 and "bad.jsonl" in error and "r5" in error and cause in error
    assert not (tmp_path / "out").exists()


def test_a_model_can_say_all_that_it_was_taught_as_it_was_spelt(evqa, checkpoint, photo, tmp_path):
    """The checkpoint's own limits are 3 and 8 tokens."""
    taught = {"What colour?": "PPE-OK", "Where is a dog?": "Paris"}
    rationale = "the square is red near the wall and a dog is green"
    rows = [{"image": str(photo), "question": question, "answer": answer} for question, answer in taught.items()]
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps(row | {"rationale": rationale}) for row in rows))
    flags = ["--model", checkpoint, "--max-steps", 100, "--learning-rate", 1e-2]
    assert evqa("train", tmp_path / "rows.jsonl", "--out", tmp_path / "out", *flags)[0] == 0
    results = load_pipeline(tmp_path / "out", dtype="float32")(photo, list(taught))
    assert [(result["answer"], result["rationale"]) for result in results] == [(a, rationale) for a in taught.values()]


def test_activation_checkpointing_changes_no_loss(train, tmp_path):
    train(tmp_path / "plain", "--max-steps", 3)
    train(tmp_path / "twice", "--max-steps", 3, "--activation-checkpointing")
    torch.testing.assert_close(history(tmp_path / "twice"), history(tmp_path / "plain"), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_qlora_learns_and_its_adapter_merges_into_the_exact_weights(train, tmp_path, batch_of, build, bits):
    pytest.importorskip("bitsandbytes")
    flags = ["--max-steps", 6, "--batch-size", 12, "--learning-rate", 1e-2, "--activation-checkpointing"]
    train(tmp_path / "out", *flags, "--quantization", bits)
    (tuned, processor), bare = load_model(tmp_path / "out"), build()[0]
    untrained = bare(**batch_of(processor)).loss_dict["tr"]
    assert history(tmp_path / "out")[-1]["tr"] < history(tmp_path / "out")[0]["tr"]
    assert tuned(**batch_of(processor)).loss_dict["tr"] < untrained


def test_the_ours_e_recipe_starts_from_the_shipped_head_and_its_box_loss_trains_the_decoder(
    evqa, bare, adapter, photo, tmp_path, monkeypatch
):
    monkeypatch.setattr(loading, "DEFAULT_MODEL", adapter)
    row = {"image": str(photo), "question": "Why?", "evidence": [{"phrase": "square", "box": [4, 6, 34, 36]}]}
    (tmp_path / "boxes.jsonl").write_text(json.dumps(row))
    flags = ["--recipe", "ours-e-vqa-e-syn", *bare(), "--max-steps", 3, "--head-learning-rate", 1e-5]
    assert evqa("train", tmp_path / "boxes.jsonl", "--out", tmp_path / "out", *flags)[0] == 0
    shipped, trained = load_file(adapter / WEIGHTS), load_file(tmp_path / "out" / WEIGHTS)
    for name in (name for name in shipped if "grounding_head" in name):
        torch.testing.assert_close(trained[name], shipped[name], atol=1e-4, rtol=0)
    assert all(tensor.any() for name, tensor in trained.items() if "lora_B" in name)  # the record has no text to learn
