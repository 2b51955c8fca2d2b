"""What must hold for every backbone, on tiny random models of the real classes.

The families that need torchvision are skipped without it: `python dev.py test-torchvision` runs them.
"""

import json
import shutil
from importlib.util import find_spec

import pytest
import torch
import transformers as hf
from peft import get_peft_model
from PIL import Image

from modeling_evqa import EvqaPipeline, load_pipeline, loading, lora_config
from processing.chat_evqa import ANSWER_REQUEST, RATIONALE_REQUEST
from tests.results import assert_same
from tests.tiny_chat import FAMILIES, NEED_TORCHVISION, save_chat_model

HAS_TORCHVISION = find_spec("torchvision") is not None
QUESTIONS = ["Why?", "What colour is the square near the wall?", "Is it a dog?", "Red?"]


def over(*families):
    marks = [pytest.mark.torchvision, pytest.mark.skipif(not HAS_TORCHVISION, reason="needs torchvision")]
    cases = [pytest.param(family, marks=marks if family in NEED_TORCHVISION else ()) for family in families]
    return pytest.mark.parametrize("family", cases)


chat_models, all_models = over("idefics3", *FAMILIES), over("idefics3", *FAMILIES, "paper")


@pytest.fixture(scope="module")
def folders(backbones, tmp_path_factory):
    families = [family for family in FAMILIES if HAS_TORCHVISION or family not in NEED_TORCHVISION]
    saved = {family: save_chat_model(family, tmp_path_factory.mktemp(family)) for family in families}
    return saved | {"idefics3": backbones["default"]["vlm"]}


@pytest.fixture
def pipe_of(build, folders):
    def pipe_of(family):
        model, processor = build("paper") if family == "paper" else build(vlm=folders[family])
        return EvqaPipeline(model=model, processor=processor, device="cpu", ground_on="question")

    return pipe_of


@pytest.fixture
def photos(photo):
    """Of different shapes, and one of them twice."""
    tall = Image.effect_mandelbrot((32, 96), (-2, -2, 2, 2), 20).convert("RGB")
    return [Image.open(photo), tall, Image.open(photo), Image.open(photo.with_name("1.png"))]


def turn(role, text, image=None):
    return {
        "role": role,
        "content": [*([{"type": "image", "image": image}] if image else []), {"type": "text", "text": text}],
    }


def own_inputs(folder, *turns, **options):
    processor = hf.AutoProcessor.from_pretrained(folder)
    if hasattr(processor.image_processor, "max_image_size"):
        processor.image_processor.do_image_splitting = options.get("splitting", False)
        processor.image_processor.size = (
            processor.image_processor.size if options else processor.image_processor.max_image_size
        )
    return processor.apply_chat_template(
        list(turns), add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


@chat_models
def test_prompts_and_greedy_tokens_are_the_backbones_own(family, folders, pipe_of, photos):
    explain, own = pipe_of(family), hf.AutoModelForImageTextToText.from_pretrained(folders[family])
    greedy = {"do_sample": False, "eos_token_id": explain.model.config.end_token_ids, "min_new_tokens": 1}
    first_logits = []
    for image in photos[:2]:
        asked = turn("user", f"dog: none\nWhat colour?{ANSWER_REQUEST}", image)
        inputs, batch = (
            own_inputs(folders[family], asked),
            explain.processor(image, "What colour?", findings=["dog: none"]),
        )
        prompt = torch.cat([batch.prefixes[0]["input_ids"], batch.input_ids], dim=1)
        assert prompt.tolist() == inputs.input_ids.tolist()
        first_logits.append(explain.model(**batch).logits)
        torch.testing.assert_close(first_logits[-1], own(**inputs).logits[:, -1], atol=1e-4, rtol=1e-4)
        [answer] = explain.model.generate(**batch).answer_ids
        assert (
            answer == own.generate(**inputs, max_new_tokens=3, **greedy)[0, prompt.shape[1] :].tolist()[: len(answer)]
        )

        inputs = own_inputs(folders[family], asked, turn("assistant", "Red."), turn("user", RATIONALE_REQUEST))
        if family == "llava":  # its template closes no turn, and we close the answer with the end token
            continue
        [rationale] = explain.model.generate(
            **batch, candidates=explain.processor.encode_candidates([["red"]])
        ).rationale_ids
        expected = own.generate(**inputs, max_new_tokens=8, **greedy)[0, inputs.input_ids.shape[1] :].tolist()
        assert rationale == [token for token in expected if token not in greedy["eos_token_id"]]
    assert (first_logits[0] - first_logits[1]).abs().max() > 0.01  # so the comparison would notice a lost photo


def test_split_tiles_are_the_backbones_own(folders, pipe_of, photos):
    explain = pipe_of("idefics3")
    explain.processor.image_splitting = True
    inputs = own_inputs(folders["idefics3"], turn("user", f"Why?{ANSWER_REQUEST}", photos[1]), splitting=True)
    logits = explain.model(**explain.processor(photos[1], "Why?")).logits
    torch.testing.assert_close(logits, explain.model.vlm(**inputs).logits[:, -1], atol=1e-4, rtol=1e-4)


@all_models
@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 3, "candidates": ["red", "green", "blue"]}], ids=["free", "beams"]
)
def test_a_batch_gives_what_single_calls_give(family, pipe_of, photos, options):
    explain = pipe_of(family)
    explain.processor.tokenizer.padding_side = "right"
    together = explain(photos, QUESTIONS, batch_size=4, **options)
    assert any(result["evidence"] for result in together)
    assert_same(together, explain(photos, QUESTIONS, batch_size=1, **options))


@all_models
def test_a_batchs_losses_are_its_records(family, pipe_of, photos):
    """With a shared photo, a row that has none, and the layers computed twice."""
    explain = pipe_of(family)
    model = explain.model.train()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    rows = [
        *zip(
            [*photos[:3], None],
            QUESTIONS,
            ["red", "green", "blue", "red"],
            ["a dog", "the wall is red", "a", "a cat"],
            strict=True,
        )
    ]
    singles = [model(**explain.processor(*([value] for value in row))).loss_dict for row in rows]
    batch = explain.processor(*map(list, zip(*rows, strict=True)))
    for _ in ("plain", "checkpointed"):
        output = model(**batch)
        for term, count in output.loss_counts.items():
            assert (output.loss_dict[term] * count).item() == pytest.approx(
                sum(one[term].item() for one in singles), rel=1e-4
            )
        model.activation_checkpointing_enable()


@all_models
def test_a_follow_up_question_encodes_no_photo(family, pipe_of, photos):
    explain, passes = pipe_of(family), []
    for tower in explain.model.image_towers()[:1]:
        tower.register_forward_hook(lambda *_: passes.append(1))
    explain(photos[0], "Why?")
    assert passes == [1]
    explain(photos[2], ["Is it a dog?", "Red?"], candidates=["red", "blue"])
    assert passes == [1]


@all_models
def test_control_tokens_in_users_text_stay_text(family, pipe_of, photo):
    processor = pipe_of(family).processor
    controls = processor.tokenizer.added_tokens_decoder
    hostile = "".join(map(str, controls.values()))
    batches = [processor(photo, [text], rationales=[text], findings=[text]) for text in ("x", hostile[:200])]
    plain, typed = ([token for token in batch.input_ids[0].tolist() if token in controls] for batch in batches)
    assert typed == plain


@all_models
def test_lora_trains_the_decoder_alone_and_the_losses_fall(family, pipe_of, batch_of):
    explain = pipe_of(family)
    model, batch = get_peft_model(explain.model, lora_config(explain.model)), batch_of(explain.processor, 2)
    assert not any(weight.requires_grad for tower in explain.model.image_towers() for weight in tower.parameters())
    optimizer, losses = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-3), []
    for _ in range(6):
        output = model(**batch)
        output.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(output.loss_dict)
    assert all(losses[-1][term] < losses[0][term] for term in ("ans", "tr", "vr", "ta"))


@pytest.mark.torchvision
def test_each_plain_model_answers_trains_and_exports(
    folders, adapter, evqa, squares, photo, tmp_path, monkeypatch, fresh_python
):
    """One test, since the process without our package is slow to start. test_round_trip.py has the `paper` preset."""
    monkeypatch.setattr(loading, "DEFAULT_MODEL", adapter)
    shipped_boxes, expected = load_pipeline(dtype="float32", device="cpu").ground(photo, "a square"), {}
    for family, folder in folders.items():
        plain = load_pipeline(folder, dtype="float32", device="cpu")
        assert plain.ground(photo, "a square") == shipped_boxes
        flags = ["--model", folder, "--max-steps", 2, "--learning-rate", 1e-2, "--activation-checkpointing"]
        assert evqa("train", squares, "--out", tmp_path / "adapters" / family, *flags)[0] == 0
        assert evqa("export", tmp_path / family, "--model", tmp_path / "adapters" / family)[0] == 0
        tuned = load_pipeline(tmp_path / "adapters" / family, dtype="float32", device="cpu")
        expected[family] = tuned(photo, "A square?", ground_on="question")
        assert expected[family]["rationale"] != plain(photo, "A square?")["rationale"]
    shutil.rmtree(tmp_path / "adapters")
    code = f"""
import json, transformers
pipes = {{name: transformers.pipeline(model=name, trust_remote_code=True, device="cpu") for name in {list(folders)}}}
print(json.dumps({{name: pipe({str(photo)!r}, "A square?", ground_on="question") for name, pipe in pipes.items()}}))
"""
    assert fresh_python(code) == expected


def test_a_backbone_that_cannot_be_compiled_says_so_once(folders, adapter, evqa, photo, monkeypatch):
    monkeypatch.setattr(loading, "DEFAULT_MODEL", adapter)
    monkeypatch.setattr(loading.fast, "is_available", lambda device: True)
    loading._say_once.cache_clear()
    first, second = (evqa("ask", photo, "Why?", "--model", folders["gemma3"], "--device", "cpu") for _ in range(2))
    assert first[:2] == second[:2] and first[0] == 0
    assert [errors.count("runs on plain torch") for _, _, errors in (first, second)] == [1, 0]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "gpt2"}, "gpt2 is not an image-text-to-text model"),
        ({"model_type": "florence2"}, "encoder-decoder"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "own code is never run"),
        ({"model_type": "mllama"}, "cannot read a photo's features"),
    ],
    ids=range(4),
)
def test_an_unsupported_model_is_refused_from_its_config(tmp_path, config, cause):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=cause):
        load_pipeline(tmp_path)


def test_a_model_without_a_chat_template_is_refused(folders, tmp_path):
    shutil.copytree(folders["llava"], tmp_path / "base", ignore=shutil.ignore_patterns("*.jinja", "*.safetensors"))
    with pytest.raises(ValueError, match="no chat template"):
        load_pipeline(tmp_path / "base")


@pytest.mark.skipif(HAS_TORCHVISION, reason="needs torchvision to be absent")
def test_a_family_that_needs_torchvision_names_the_extra(folders, evqa, photo, tmp_path):
    shutil.copytree(folders["llava"], tmp_path / "qwen", ignore=shutil.ignore_patterns("*.safetensors"))
    (tmp_path / "qwen/config.json").write_text(json.dumps({"model_type": "qwen3_vl"}))
    parts = {"image_processor": {"image_processor_type": "Qwen2VLImageProcessor"}}
    parts["video_processor"] = {"video_processor_type": "Qwen3VLVideoProcessor"}
    (tmp_path / "qwen/processor_config.json").write_text(json.dumps(parts | {"processor_class": "Qwen3VLProcessor"}))
    status, _, error = evqa("ask", photo, "Why?", "--model", tmp_path / "qwen")
    assert status == 1 and "install the `torchvision` extra" in error and error.count("\n") == 1
