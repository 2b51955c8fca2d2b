"""The peer: what a careful user builds from the same two backbones with Transformers alone.

    python benchmarks/chain.py PHOTO QUESTION

It takes bfloat16 where the processor has it, splits no photo, encodes each once, and keeps its replies short. It looks
for nothing before it answers, and checks nothing.
"""

import json
import re
import sys
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoModelForZeroShotObjectDetection, AutoProcessor
from transformers.image_transforms import center_to_corners_format

VLM, DETECTOR = "HuggingFaceTB/SmolVLM-256M-Instruct", "google/owlvit-base-patch32"
DTYPE = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
ASK = "<|im_start|>User:<image>{}\nGive a very brief answer.<end_of_utterance>\nAssistant:"
ASK_WHY = " {}<end_of_utterance>\nUser: Describe the image in one short sentence.<end_of_utterance>\nAssistant:"
ANSWER_TOKENS, RATIONALE_TOKENS = 6, 20
LOWEST_SCORE = 0.02
NOT_THINGS = re.compile(r"an?|the\w*|th(is|at)|is|are|ha(s|ve)|[io]n|of|at|to|and|with|for|its?|his|her|image|picture")


class Chain:
    def __init__(self) -> None:
        self.vlm = self.load_vlm()
        self.processor = AutoProcessor.from_pretrained(VLM, do_image_splitting=False, size={"longest_edge": 512})
        self.processor.tokenizer.padding_side = "left"
        self.detector = AutoModelForZeroShotObjectDetection.from_pretrained(DETECTOR, dtype=DTYPE)
        self.detector_processor = AutoProcessor.from_pretrained(DETECTOR)

    def load_vlm(self) -> Any:
        return AutoModelForImageTextToText.from_pretrained(VLM, dtype=DTYPE)

    def encode(self, pixel_values: torch.Tensor) -> dict[str, Any]:
        """The arguments by which `generate` sees the photos."""
        return {"mm_encoder_outputs": {"image": self.vlm.get_image_features(pixel_values.to(DTYPE), return_dict=True)}}

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Image.Image], questions: Sequence[str]) -> list[dict[str, Any]]:
        prompts = [ASK.format(question) for question in questions]
        inputs = self.processor(text=prompts, images=[[photo] for photo in photos], padding=True, return_tensors="pt")
        seen = self.encode(inputs["pixel_values"])
        answers = self.write(inputs, seen, ANSWER_TOKENS)
        # The prompts as the processor wrote them out, so that it need not prepare the photos again.
        written = [ids[mask.bool()] for ids, mask in zip(inputs["input_ids"], inputs["attention_mask"], strict=True)]
        tokenizer = self.processor.tokenizer
        prompts = [tokenizer.decode(ids) + ASK_WHY.format(text) for ids, text in zip(written, answers, strict=True)]
        rationales = self.write(tokenizer(prompts, padding=True, return_tensors="pt"), seen, RATIONALE_TOKENS)
        return [
            {"answer": answer.lower().rstrip("."), "rationale": rationale, "evidence": self.boxes(photo, rationale)}
            for photo, answer, rationale in zip(photos, answers, rationales, strict=True)
        ]

    def write(self, text: Any, seen: dict[str, Any], limit: int) -> list[str]:
        ids, mask = text["input_ids"], text["attention_mask"]
        ids = self.vlm.generate(input_ids=ids, attention_mask=mask, **seen, max_new_tokens=limit, do_sample=False)
        return [
            reply.strip() for reply in self.processor.batch_decode(ids[:, mask.shape[1] :], skip_special_tokens=True)
        ]

    def boxes(self, photo: Image.Image, sentence: str) -> list[dict[str, Any]]:
        """The best box of each word that may name a thing."""
        words = [word for word in re.findall(r"[a-z]+", sentence.lower()) if not NOT_THINGS.fullmatch(word)]
        if not words:
            return []
        inputs = self.detector_processor(
            text=[[f"a photo of a {one}" for one in words]], images=photo, return_tensors="pt"
        )
        found = self.detector(**inputs.to(self.detector.device, self.detector.dtype))
        scores, places = found.logits[0].float().sigmoid().max(0)
        corners = center_to_corners_format(found.pred_boxes[0, places].float().cpu()) * torch.tensor(photo.size * 2)
        rows = zip(words, corners.tolist(), scores.tolist(), strict=True)
        return [{"phrase": word, "box": box, "score": score} for word, box, score in rows if score >= LOWEST_SCORE]


if __name__ == "__main__":
    print(json.dumps(Chain()([Image.open(sys.argv[1]).convert("RGB")], [sys.argv[2]])[0]))
