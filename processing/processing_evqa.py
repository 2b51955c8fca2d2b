"""The processor: photos, questions and optional targets in, tensors out, and tensors back to results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoImageProcessor, AutoTokenizer, BatchFeature, ProcessorMixin

from .evidence_evqa import label_phrases, select_evidence
from .images_evqa import Photo, load_photo
from .limits_evqa import check_text
from .phrases_evqa import Phrase, propose_phrases
from .prompts_evqa import Size, answer_ids, encode_prefixes, encode_targets
from .pronouns_evqa import name_pronoun, restore_pronoun
from .tokens_evqa import pad_ids, pad_left, template_ids, text_ids, tokens_in_spans

__all__ = ["EvqaProcessor"]

Answers = str | Sequence[str] | None
Evidence = Sequence[Mapping[str, Any]] | None

MAX_CANDIDATES = 4_096
SPLIT_LONGEST_EDGE = 2048  # SmolVLM's own setting: up to four tiles a side
HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "revision", "token")
OPTIONAL_PARTS = {
    "detector_image_processor": AutoImageProcessor,
    "detector_tokenizer": AutoTokenizer,
    "question_tokenizer": AutoTokenizer,
}


class EvqaProcessor(ProcessorMixin):
    """Prepares `EvqaModel`'s inputs for either preset.

    The decoder reads a prefix that holds the photo, then the row's text:
    `question prompt_end [answer end rationale_cue] rationale end`. Rows about one photo share its prefix,
    unless the fusion reads the question. `answer_labels` moves the answer out of the text, to a classifier.

    `parts` holds those of `OPTIONAL_PARTS` that the model needs, each saved in a folder of its name.
    """

    def __init__(
        self,
        image_processor: Any,
        tokenizer: Any,
        parts: Mapping[str, Any] | None = None,
        prefix_length: int = 64,
        prompt_start: str = "<|im_start|>User:",
        prompt_end: str = "\nGive a very brief answer.<end_of_utterance>\nAssistant:",
        rationale_cue: str = "\nUser: Describe the image in one short sentence.<end_of_utterance>\nAssistant:",
        end_token: str = "<end_of_utterance>",
        query_template: str = "a photo of a {}",
        max_query_tokens: int = 16,
        max_rationale_tokens: int = 96,
        max_tokens: int = 8192,
        ground_on: str = "rationale",
        answer_labels: Sequence[str] | None = None,
        image_splitting: bool = False,
        **kwargs: Any,
    ) -> None:
        if ground_on not in ("rationale", "question"):
            raise ValueError(f"ground_on is 'rationale' or 'question', not {ground_on!r}")
        super().__init__(image_processor, tokenizer)
        self.parts = dict(parts or {})
        self.prefix_length = prefix_length
        self.prompt_start = prompt_start
        self.prompt_end = prompt_end
        self.rationale_cue = rationale_cue
        self.end_token = end_token
        self.query_template = query_template
        self.max_query_tokens = max_query_tokens
        self.max_rationale_tokens = max_rationale_tokens
        self.max_tokens = max_tokens
        self.ground_on = ground_on
        self.answer_labels = list(answer_labels or [])
        self.image_splitting = image_splitting

    def __call__(
        self,
        images: Any = None,
        text: str | Sequence[str] = (),
        answers: Sequence[Answers] | None = None,
        rationales: Sequence[str | None] | None = None,
        evidence: Sequence[Evidence] | None = None,
        return_tensors: str | None = "pt",
    ) -> BatchFeature:
        """One entry a row in each list. Any image, answer, rationale or evidence may be None.

        An answer may be a list, one for each annotator. With no targets, the batch is ready for `generate`.
        """
        if return_tensors not in ("pt", None):
            raise ValueError(f"return_tensors must be 'pt', not {return_tensors!r}")
        questions = [text] if isinstance(text, str) else list(text)
        images = images if isinstance(images, list | tuple) else [images] * len(questions)
        loaded = [None if image is None else self.load_photo(image) for image in images]
        digests = [photo and photo.digest + str(photo.size) for photo in loaded]
        photos = {digest: photo for digest, photo in zip(digests, loaded, strict=True) if photo}
        index = [list(photos).index(digest) if digest else -1 for digest in digests]
        sizes = [photo.size for photo in photos.values()]
        batch = self.encode_text(questions, index, sizes, answers, rationales, evidence)
        if photos:
            batch["pixel_values"] = torch.cat([self.pixel_values(photo) for photo in photos.values()])
        if "query_ids" in batch:
            batch["detector_pixel_values"] = torch.cat([self.detector_pixel_values(p) for p in photos.values()])
        return BatchFeature(batch)

    # Photos

    def load_photo(self, image: Any) -> Photo:
        # Twice the towers' input, so that their own resampling still decides the pixels.
        return load_photo(image, enough=SPLIT_LONGEST_EDGE if self.image_splitting else 1024)

    def pixel_values(self, photo: Photo) -> torch.Tensor:
        """(tiles, 3, height, width)"""
        image, options = photo.image, {}
        if self.image_splitting:
            # Resized here, so that the tile grid follows from the original's size alone.
            tile = self.image_processor.max_image_size["longest_edge"]
            image = image.resize([count * tile for count in self.tile_grid(photo.size)])
            options = {"do_image_splitting": True, "do_resize": False}
        pixels = self.image_processor(images=[image], return_tensors="pt", **options)["pixel_values"]
        return pixels.flatten(0, -4)

    def detector_pixel_values(self, photo: Photo) -> torch.Tensor:
        """(1, 3, side, side): stretched, never cropped or padded, so normalised boxes hold for the original."""
        return self.parts["detector_image_processor"](images=[photo.image], return_tensors="pt")["pixel_values"]

    def tile_grid(self, size: Size) -> Size:
        """Tiles across and down."""
        if not self.image_splitting:
            return 1, 1
        most = SPLIT_LONGEST_EDGE // 512
        across, down = (-(-side * most // max(size)) for side in size)
        return across, down

    # Text

    def encode_text(
        self,
        questions: Sequence[str],
        photo_index: Sequence[int],
        sizes: Sequence[Size],
        answers: Sequence[Answers] | None = None,
        rationales: Sequence[str | None] | None = None,
        evidence: Sequence[Evidence] | None = None,
    ) -> dict[str, torch.Tensor]:
        """All but the pixels. `photo_index` points each row into `sizes`, or is -1 where it has no photo."""
        if not questions:
            raise ValueError("text holds no question")
        lists = {"images": photo_index, "answers": answers, "rationales": rationales, "evidence": evidence}
        for name, values in lists.items():
            if values is not None and (isinstance(values, str) or len(values) != len(questions)):
                raise ValueError(f"{name} must be a list with one entry for each of the {len(questions)} questions")
        questions = [check_text(question) for question in questions]
        batch = encode_prefixes(self, questions, photo_index, sizes)
        prompt_end = template_ids(self.tokenizer, self.prompt_end)
        prompts = [text_ids(self.tokenizer, question) + prompt_end for question in questions]
        needed = batch["prefix_ids"].shape[1] + max(map(len, prompts)) + 2 * self.max_rationale_tokens
        if needed > self.max_tokens:
            raise ValueError(f"the question is {needed - self.max_tokens} tokens too long for this model's decoder")
        if answers is None and rationales is None and evidence is None:
            cue = [] if self.answer_labels else [self.end_token_id, *template_ids(self.tokenizer, self.rationale_cue)]
            return batch | pad_ids("input", prompts, "attention_mask") | {"cue_ids": torch.tensor([cue] * len(prompts))}

        nothing = [None] * len(questions)
        votes = [[answer] if isinstance(answer, str) else list(answer or []) for answer in answers or nothing]
        batch |= encode_targets(self, prompts, votes, rationales or nothing, photo_index)
        if evidence is not None and "detector_tokenizer" in self.parts:
            sentences = questions if self.ground_on == "question" else rationales or nothing
            batch |= self._encode_evidence(sentences, evidence, photo_index, sizes)
        return batch

    @property
    def end_token_id(self) -> int:
        return self.tokenizer.convert_tokens_to_ids(self.end_token)

    def encode_candidates(self, candidates: Sequence[Sequence[str]]) -> dict[str, torch.Tensor]:
        """For each row the answers that `generate` chooses among; an empty list leaves the row free."""
        if (most := max(map(len, candidates))) > MAX_CANDIDATES:
            raise ValueError(f"{most:,} candidates are past the limit of {MAX_CANDIDATES:,}")
        rows = [row for row, answers in enumerate(candidates) for _ in answers]
        ids = [answer_ids(self, answer) for answers in candidates for answer in answers]
        return pad_ids("candidate", ids) | {"candidate_rows": torch.tensor(rows)} if rows else {}

    def decode_answer(self, ids: Sequence[int], lower: bool = True) -> str:
        if self.answer_labels:
            return self.answer_labels[ids[0]]
        answer = self.decode_rationale(ids).removesuffix(".")
        return answer.lower() if lower else answer

    def decode_rationale(self, ids: Sequence[int]) -> str:
        return " ".join(self.tokenizer.decode(ids, skip_special_tokens=True).split())

    # Phrases and boxes

    name_pronoun, restore_pronoun = staticmethod(name_pronoun), staticmethod(restore_pronoun)

    def propose_phrases(self, sentence: str) -> list[Phrase]:
        return propose_phrases(sentence)

    def encode_phrases(self, sentences: Sequence[str], phrases: Sequence[Sequence[Phrase]]) -> dict[str, torch.Tensor]:
        """`EvqaModel.ground`'s text inputs; empty when no sentence has a phrase."""
        start = template_ids(self.tokenizer, self.prompt_start)[:1]  # takes the first position's outsized state
        sentence_ids: list[list[int]] = []
        masks, owners, rows = [], [], []
        for row, (sentence, found) in enumerate(zip(sentences, phrases, strict=True)):
            if found:
                ids, touched = tokens_in_spans(self.tokenizer, sentence, [phrase[1:] for phrase in found])
                owners += [len(sentence_ids)] * len(found)
                rows += [row] * len(found)
                sentence_ids.append(start + ids)
                masks += [[False, *mask] for mask in touched]
        if not rows:
            return {}
        flat = [phrase for found in phrases for phrase in found]
        queries = self.parts["detector_tokenizer"](
            [self.query_template.format(phrase.text.lower()) for phrase in flat],
            padding=True,
            padding_side="right",
            truncation=True,
            max_length=self.max_query_tokens,
            split_special_tokens=True,
            return_tensors="pt",
        )
        return pad_ids("sentence", sentence_ids) | {
            "phrase_mask": pad_left(masks, False),
            "phrase_sentences": torch.tensor(owners),
            "phrase_rows": torch.tensor(rows),
            "phrase_plurals": torch.tensor([phrase.is_plural for phrase in flat]),
            "query_ids": queries["input_ids"],
            "query_mask": queries["attention_mask"],
        }

    def _encode_evidence(
        self,
        sentences: Sequence[str | None],
        evidence: Sequence[Evidence],
        photo_index: Sequence[int],
        sizes: Sequence[Size],
    ) -> dict[str, torch.Tensor]:
        labelled = [
            label_phrases(sentence or "", items, sizes[photo]) if items is not None and photo >= 0 else ("", {})
            for sentence, items, photo in zip(sentences, evidence, photo_index, strict=True)
        ]
        batch = self.encode_phrases([text for text, _ in labelled], [list(boxes) for _, boxes in labelled])
        if batch:
            per_phrase = [boxes for _, phrases in labelled for boxes in phrases.values()]
            batch["target_boxes"] = torch.tensor([box for boxes in per_phrase for box in boxes]).reshape(-1, 4)
            batch["target_counts"] = torch.tensor([len(boxes) for boxes in per_phrase])
        return batch

    def post_process_evidence(
        self, grounding: Any, phrases: Sequence[Sequence[Phrase]], sizes: Sequence[Size], threshold: float
    ) -> list[list[dict[str, Any]]]:
        """Each row's evidence, in pixels of its upright original, from `EvqaModel.ground`'s output."""
        counts = [len(found) for found in phrases]
        rows = zip(phrases, grounding.scores.split(counts), grounding.boxes.split(counts), sizes, strict=True)
        return [select_evidence(found, scores, boxes, size, threshold) for found, scores, boxes, size in rows]

    # Saving and loading. The base class can neither leave a part out nor refuse a missing one.

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"parts": dict.fromkeys(self.parts)}

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> list[str]:
        if kwargs.get("push_to_hub"):
            raise ValueError("use push_to_hub(repo_id), which uploads the processor's folders too")
        for name, part in self.parts.items():
            part.save_pretrained(Path(save_directory) / name)
        return super().save_pretrained(str(save_directory), **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, **kwargs: Any) -> "EvqaProcessor":
        hub = {name: kwargs[name] for name in HUB_ARGUMENTS if name in kwargs}
        processor = super().from_pretrained(pretrained_model_name_or_path, **kwargs)
        for name in processor.parts:
            folder = str(Path(kwargs.get("subfolder") or "", name).as_posix())
            try:
                part = OPTIONAL_PARTS[name].from_pretrained(pretrained_model_name_or_path, subfolder=folder, **hub)
            except (OSError, ValueError) as error:
                raise OSError(f"{pretrained_model_name_or_path}: its {name} folder is missing or damaged") from error
            processor.parts[name] = part
        return processor
