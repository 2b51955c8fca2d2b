"""Backbone processors that Transformers does not load by itself."""

from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoImageProcessor,
    AutoProcessor,
    AutoTokenizer,
    BaseImageProcessor,
    BatchFeature,
    Idefics3Processor,
    PreTrainedTokenizerBase,
    ProcessorMixin,
)


class FusionProcessor(ProcessorMixin):
    """The `paper` preset's. Its decoder has no image token, so token types mark the `prefix_length` slots."""

    def __init__(
        self,
        image_processor: BaseImageProcessor,
        tokenizer: PreTrainedTokenizerBase,
        question_tokenizer: PreTrainedTokenizerBase,
        prefix_length: int = 10,
    ) -> None:
        super().__init__(image_processor, tokenizer, question_tokenizer)
        self.prefix_length = prefix_length

    def __call__(self, images: list[Any], text: list[str], **_: Any) -> BatchFeature:
        """One photo and its text. The slots follow the text's first token."""
        first, *rest = self.tokenizer(text[0], add_special_tokens=False)["input_ids"]
        pixels = self.image_processor(images=images[0], return_tensors="pt")["pixel_values"]
        ids = torch.tensor([[first] * (1 + self.prefix_length) + rest])
        types = torch.tensor([[0] + [1] * self.prefix_length + [0] * len(rest)])
        return BatchFeature({"input_ids": ids, "mm_token_type_ids": types, "pixel_values": pixels})

    def encode_questions(self, questions: list[str]) -> dict[str, torch.Tensor]:
        encoded = self.question_tokenizer(
            questions, padding=True, padding_side="right", truncation=True, split_special_tokens=True
        )
        return {
            "question_ids": torch.tensor(encoded["input_ids"]),
            "question_mask": torch.tensor(encoded["attention_mask"]),
        }


def load_backbone_processor(folder: Path) -> ProcessorMixin:
    try:
        if (folder / "question_tokenizer").is_dir():
            return FusionProcessor.from_pretrained(folder)
        return AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    except ImportError as error:
        if "torchvision" not in str(error).lower():
            raise
        raise ModuleNotFoundError("this model's processor needs torchvision: install the `torchvision` extra") from None


def backbone_from_format_1(folder: Path, prefix_length: int) -> ProcessorMixin:
    """Format 1 kept a tokenizer and an image processor of its own, in the folder's root."""
    image_processor, tokenizer = AutoImageProcessor.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    vars(image_processor).pop("auto_map", None)
    if (folder / "question_tokenizer").is_dir():
        question_tokenizer = AutoTokenizer.from_pretrained(folder / "question_tokenizer")
        return FusionProcessor(image_processor, tokenizer, question_tokenizer, prefix_length)
    return Idefics3Processor(image_processor, tokenizer, image_seq_len=prefix_length)
