"""python benchmarks/large_backbone.py: on a GPU, a backbone of Qwen3-VL-2B's size beside a chain of the same.

The weights are random, so it needs no download. No reply ever ends, and both sides write the chain's number of tokens.
"""

import json
import tempfile
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from chain import ANSWER_TOKENS, RATIONALE_TOKENS, Chain
from PIL import Image
from speed import HEADER, report, timed

from evqa_cli.main import main as evqa
from modeling_evqa import assemble, load_pipeline
from modeling_evqa.loading import DEFAULT_MODEL
from modeling_evqa.manifest import Manifest
from tests.tiny import byte_tokenizer
from tests.tiny_chat import qwen3_vl

TEXT = {"hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 28, "vocab_size": 151_936}
ATTENTION = {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128}
ROPE = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}
VISION = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16, "out_hidden_size": 2048}
WORDS = " the square is red near wall dog cat"
QUESTIONS = ("What colour is the square?", "Is the dog near the wall?")
ROUNDS, BATCH_SIZE, TRAINING_RECORDS = 10, 16, 160
EXAMPLE = Path(__file__).parents[1] / "examples/coffee.jpg"


def save_backbone(folder: Path) -> None:
    tiny, processor = qwen3_vl()
    processor.image_processor = hf.Qwen2VLImageProcessor(patch_size=16)
    config = hf.Qwen3VLConfig(
        text_config=TEXT | ATTENTION | {"rope_parameters": ROPE},
        vision_config=VISION | {"deepstack_visual_indexes": [5, 11, 17]},
        tie_word_embeddings=False,
        **{name: value for name, value in tiny.to_dict().items() if name.endswith("_token_id")},
    )
    with torch.device("cuda"):
        model = hf.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
    is_silent = torch.ones(TEXT["vocab_size"], dtype=torch.bool)
    is_silent[processor.tokenizer.encode(WORDS)] = False
    model.lm_head.weight.data[is_silent] = 0  # so that it writes words, which the detector must then look for
    print(f"The backbone has {model.num_parameters() / 1e9:.2f} billion parameters, on {torch.cuda.get_device_name()}.")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def save_detector(folder: Path) -> None:
    model = hf.OwlViTForObjectDetection(hf.OwlViTConfig())
    for weight in [*model.box_head.parameters(), *model.class_head.parameters()]:
        torch.nn.init.normal_(weight, std=0.01)
    model.save_pretrained(folder)
    hf.OwlViTProcessor(hf.OwlViTImageProcessor(), byte_tokenizer(wrapped=True)).save_pretrained(folder)


def save_model(folder: Path, backbones: dict[str, Path]) -> None:
    """With the shipped grounder's shape, findings and the check."""
    model, processor = assemble(backbones, head=Manifest.read(DEFAULT_MODEL).grounder, dtype=torch.bfloat16)
    model.config.update({"answer_token_limit": ANSWER_TOKENS, "rationale_token_limit": RATIONALE_TOKENS})
    processor.use_findings = True
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


class TemplateChain(Chain):
    """The chain for any chat model, on a GPU. It too encodes each photo once."""

    def __init__(self, vlm: Path, detector: Path) -> None:
        placed = {"dtype": torch.bfloat16, "device_map": "cuda"}
        self.vlm = hf.AutoModelForImageTextToText.from_pretrained(vlm, **placed)
        self.processor = hf.AutoProcessor.from_pretrained(vlm, padding_side="left")
        self.detector = hf.AutoModelForZeroShotObjectDetection.from_pretrained(detector, **placed)
        self.detector_processor = hf.AutoProcessor.from_pretrained(detector)

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Image.Image], questions: Sequence[str]) -> list[dict[str, Any]]:
        chats = [
            [turn("user", f"{question}\nGive a very brief answer.", photo)]
            for photo, question in zip(photos, questions, strict=True)
        ]
        inputs = self.prepare(chats)
        features = self.vlm.get_image_features(inputs["pixel_values"], inputs["image_grid_thw"], return_dict=True)
        answers = self.reply(inputs, features, ANSWER_TOKENS)
        for chat, answer in zip(chats, answers, strict=True):
            chat += [turn("assistant", answer), turn("user", "Describe the image in one short sentence.")]
        rationales = self.reply(self.prepare(chats), features, RATIONALE_TOKENS)
        return [
            {"answer": answer, "rationale": rationale, "evidence": self.boxes(photo, rationale)}
            for photo, answer, rationale in zip(photos, answers, rationales, strict=True)
        ]

    def prepare(self, chats: list[list[dict[str, Any]]]) -> Any:
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
        return self.processor.apply_chat_template(chats, **options, processor_kwargs={"padding": True}).to("cuda")

    def reply(self, inputs: Any, features: Any, limit: int) -> list[str]:
        text = {name: value for name, value in inputs.items() if name != "pixel_values"}
        ids = self.vlm.generate(**text, mm_encoder_outputs={"image": features}, max_new_tokens=limit, do_sample=False)
        return self.processor.batch_decode(ids[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def turn(role: str, text: str, photo: Image.Image | None = None) -> dict[str, Any]:
    shown = [{"type": "image", "image": photo}] if photo else []
    return {"role": role, "content": [*shown, {"type": "text", "text": text}]}


def new_photo(number: int) -> Image.Image:
    return Image.open(EXAMPLE).convert("RGB").resize((640, 480)).rotate(number / 4)


def compare(explain: Any, chain: Chain) -> None:
    """The first round of each case warms up."""
    photos, singles, batches = map(new_photo, count()), [], []
    for _ in range(1 + ROUNDS):
        photo = next(photos)
        ours = [timed(explain, photo, question) for question in QUESTIONS]
        singles.append([*ours, timed(chain, [photo], QUESTIONS[:1])])
    for _ in range(1 + ROUNDS // 2):
        batch = [next(photos) for _ in range(BATCH_SIZE)]
        batches.append([timed(ask, batch, [QUESTIONS[0]] * BATCH_SIZE) / BATCH_SIZE for ask in (explain, chain)])
    new, again, peer = zip(*singles[1:], strict=True)
    print(HEADER)
    report("A new photo", new, peer)
    report("Another question on the same photo", again, peer)
    report(f"A record, in batches of {BATCH_SIZE}", *zip(*batches[1:], strict=True))


def time_training(model: Path, scratch: Path) -> None:
    rows = []
    for number in range(TRAINING_RECORDS):
        new_photo(number).save(scratch / f"{number}.jpg")
        reply = {"answer": "red", "rationale": "the square is red near the wall"}
        rows.append(json.dumps({"image": f"{number}.jpg", "question": QUESTIONS[0], **reply}) + "\n")
    (scratch / "rows.jsonl").write_text("".join(rows), encoding="utf-8")
    common = ["--model", str(model), "--epochs", "2", "--batch-size", "16", "--replay", "0", "--cache-gb", "0"]
    for number, flags in enumerate([[], ["--activation-checkpointing"], ["--quantization", "4bit"]]):
        torch.cuda.reset_peak_memory_stats()
        out, start = scratch / f"run-{number}", time.perf_counter()
        if status := evqa(["train", str(scratch / "rows.jsonl"), "--out", str(out), *common, *flags]):
            raise SystemExit(status)
        seconds, gigabytes = time.perf_counter() - start, torch.cuda.max_memory_allocated() / 1e9
        first, *_, last = (step["loss"] for step in json.loads((out / "losses.json").read_bytes())["training"])
        print(f"Training {flags}: {seconds:.0f} s, {gigabytes:.1f} GB, loss {first:.1f} to {last:.1f}", flush=True)


def main(scratch: Path) -> None:
    torch.manual_seed(0)
    backbones = {"vlm": scratch / "vlm", "detector": scratch / "detector"}
    save_backbone(backbones["vlm"])
    save_detector(backbones["detector"])
    save_model(scratch / "model", backbones)
    compare(load_pipeline(scratch / "model"), TemplateChain(**backbones))
    time_training(scratch / "model", scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
