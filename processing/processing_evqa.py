"""The processor: photos, questions and optional targets in, tensors out."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from PIL import Image
from transformers import BaseImageProcessor, BatchFeature, ProcessorMixin

from .drawing_evqa import draw_result
from .images_evqa import Photo, load_photo
from .limits_evqa import check_text, find_words
from .phrasing_evqa import GroundingProcessor
from .processor_files_evqa import SavedProcessor
from .prompts_evqa import Prompts
from .tagger_evqa import Phrase
from .targets_evqa import pad_rows, role_mask, soft_scores
from .tokens_evqa import overlaps, pad_left, padding_mask, reply_tokens

__all__ = ["EvqaProcessor"]

Size = tuple[int, int]
Answers = str | Sequence[str] | None
Evidence = Sequence[Mapping[str, Any]] | None
Tensors = dict[str, torch.Tensor]

MAX_CANDIDATES = 4_096
SPLIT_TILES = 4  # SmolVLM's own setting, along the longer side


class EvqaProcessor(Prompts, SavedProcessor):
    """Prepares `EvqaModel`'s inputs.

    Args:
        backbone: The vision-language model's own processor, which lays out each photo's pixels and tokens.
        grounding: The grounder's processor; None for Ours-C.
        ground_on: The sentence whose phrases are boxed: "rationale" or "question".
        image_splitting: For SmolVLM: read a photo as up to 17 tiles, in place of one.
        use_findings: Whether the grounder's findings on a question go into its prompt.
        clues: For questions that the model was taught, further things to look for, each with the log-odds above
            which it counts as found.
        prompts: The settings of `Prompts`.
    """

    def __init__(
        self,
        backbone: ProcessorMixin,
        grounding: GroundingProcessor | None = None,
        ground_on: str = "rationale",
        image_splitting: bool = False,
        use_findings: bool = False,
        clues: Mapping[str, Mapping[str, float]] | None = None,
        **prompts: Any,
    ) -> None:
        if ground_on not in ("rationale", "question"):
            raise ValueError(f"ground_on is 'rationale' or 'question', not {ground_on!r}")
        SavedProcessor.__init__(self)
        Prompts.__init__(self, backbone.tokenizer, **prompts)
        self.backbone = backbone
        self.grounding = grounding
        self.ground_on = ground_on
        self.image_splitting = image_splitting
        self.use_findings = use_findings
        self.clues = dict(clues or {})
        self.find: Callable[[Sequence[Photo], Sequence[str]], list[str | None]] | None = None  # see `use_model`

    def use_model(self, model: Any) -> None:
        """Take findings from this model's grounder, as the pipeline does. `load_model` has already done so."""
        self.find = model.looker(self).findings

    def __call__(
        self,
        images: Any = None,
        text: str | Sequence[str] = (),
        answers: Sequence[Answers] | None = None,
        rationales: Sequence[str | None] | None = None,
        evidence: Sequence[Evidence] | None = None,
        return_tensors: str | None = "pt",
        *,
        absent: Sequence[Sequence[str] | None] | None = None,
        findings: Sequence[str | None] | None = None,
    ) -> BatchFeature:
        """One entry a row in each list, and any entry but a question may be None.

        An answer may be a list, one for each annotator. With no targets, the batch is ready for `generate`.
        """
        if return_tensors not in ("pt", None):
            raise ValueError(f"return_tensors must be 'pt', not {return_tensors!r}")
        questions = [text] if isinstance(text, str) else list(text)
        images = images if isinstance(images, list | tuple) else [images] * len(questions)
        loaded = [None if image is None else self.load_photo(image) for image in images]
        distinct = {(photo.digest, photo.size): photo for photo in loaded if photo}
        index = [list(distinct).index((photo.digest, photo.size)) if photo else -1 for photo in loaded]
        photos = list(distinct.values())

        if findings is None and self.use_findings and self.grounding:
            findings = self._findings(_one_a_row("images", loaded, questions), questions)
        batch = self.encode_text(questions, index, answers, rationales, findings)
        prepared = [self.prepare_photo(photo) for photo in photos]
        batch["prefixes"] = [prefix for prefix, _ in prepared]
        batch["pixel_values"] = [pixels for _, pixels in prepared]
        if -1 in index:
            batch["prefixes"].append(self.text_prefix())
        sizes = [photo.size for photo in photos]
        if self.grounding and (phrases := self.encode_evidence(questions, rationales, evidence, absent, index, sizes)):
            batch["phrases"] = phrases
            batch["detector_pixel_values"] = torch.cat([self.grounding.pixel_values(photo) for photo in photos])
        return BatchFeature(batch)

    def _findings(self, photos: Sequence[Photo | None], questions: Sequence[str]) -> list[str | None] | None:
        if self.find is None:
            warnings.warn("These prompts lack the pipeline's findings: call processor.use_model(model).", stacklevel=3)
            return None
        asked = [(photo, check_text(question)) for photo, question in zip(photos, questions, strict=True) if photo]
        found = iter(self.find([photo for photo, _ in asked], [question for _, question in asked]))
        return [next(found) if photo else None for photo in photos]

    # Photos

    @property
    def image_processor(self) -> BaseImageProcessor:
        return self.backbone.image_processor

    @property
    def tile_side(self) -> int | None:
        """Of the backbones that split photos into square tiles as SmolVLM does."""
        return dict(getattr(self.image_processor, "max_image_size", None) or {}).get("longest_edge")

    @property
    def photo_side(self) -> int | None:
        """How far a large photo may be shrunk as it is decoded. None leaves its size to the backbone."""
        if self.tile_side is None:
            return 1024 if self.answer_labels else None
        return 2048 if self.image_splitting else 1024  # enough that the towers' own resampling decides the pixels

    def load_photo(self, image: Any) -> Photo:
        return load_photo(image, enough=self.photo_side)

    def draw(self, image: Any, result: Mapping[str, Any], question: str | None = None) -> Image.Image:
        return draw_result(self.load_photo(image), question, result)

    def prepare_photo(self, photo: Photo) -> tuple[Tensors, torch.Tensor]:
        """The photo's prefix (its tokens, and what else the backbone's processor gives) and its pixel values."""
        options: dict[str, Any] = {"add_special_tokens": self.add_special_tokens, "return_tensors": "pt"}
        if self.image_splitting:
            if self.tile_side is None:
                raise ValueError("image_splitting is SmolVLM's setting; change this backbone's on `image_processor`")
            options |= {"do_image_splitting": True, "size": {"longest_edge": SPLIT_TILES * self.tile_side}}
        # With a stand-in question, so that the prefix's last tokens are those of any real prompt.
        inputs = dict(self.backbone(images=[[photo.image]], text=[f"{self.photo_start}A{self.prompt_end}"], **options))
        shape, length = inputs["input_ids"].shape, inputs["input_ids"].shape[1] - len(self.prompt_ids("A"))
        inputs.pop("attention_mask", None)
        pixels = inputs.pop("pixel_values")
        return {name: value[:, :length] if value.shape == shape else value for name, value in inputs.items()}, pixels

    def text_prefix(self) -> Tensors:
        """The prefix of rows that have no photo. It goes last in `prefixes`, where their index of -1 finds it."""
        return {"input_ids": torch.tensor([self.opening_ids(has_photo=False)[0]])}

    # Text

    def encode_text(
        self,
        questions: Sequence[str],
        photo_index: Sequence[int],
        answers: Sequence[Answers] | None = None,
        rationales: Sequence[str | None] | None = None,
        findings: Sequence[str | None] | None = None,
    ) -> dict[str, Any]:
        """Each row's tokens after its prefix. `photo_index` points a row at its prefix, or is -1 with no photo."""
        if not questions:
            raise ValueError("text holds no question")
        _one_a_row("images", photo_index, questions)
        has_photos = [photo >= 0 for photo in photo_index]
        prompts = list(map(self.prompt_ids, questions, _one_a_row("findings", findings, questions), has_photos))
        batch: dict[str, Any]
        if answers is None and rationales is None:
            batch = {"input_ids": pad_left(prompts), "attention_mask": padding_mask(prompts)}
            batch["cue_ids"] = torch.tensor([self.cue_ids()] * len(prompts), dtype=torch.long)
        else:
            votes = [_as_votes(answer) for answer in _one_a_row("answers", answers, questions)]
            rationales = _one_a_row("rationales", rationales, questions)
            rows = list(map(self.taught_row, prompts, votes, rationales, has_photos))
            batch = pad_rows(rows)
            if self.answer_labels:
                batch["clue_mask"] = role_mask(rows, "clue")
                batch["answer_scores"] = torch.stack([soft_scores(self.answer_labels, own) for own in votes])
        if hasattr(self.backbone, "encode_questions"):
            batch |= self.backbone.encode_questions([" ".join(question.split()) for question in questions])
        return batch | {"photo_index": torch.tensor(photo_index)}

    def encode_candidates(self, candidates: Sequence[Sequence[str]]) -> list[list[list[int]]]:
        """`generate`'s `candidates`: for each row the answers to choose among. An empty list leaves the row free."""
        if (most := max(map(len, candidates))) > MAX_CANDIDATES:
            raise ValueError(f"{most:,} candidates are past the limit of {MAX_CANDIDATES:,}")
        return [[self.answer_ids(answer) for answer in answers] for answers in candidates]

    # Phrases

    @staticmethod
    def check_sentence(sentence: str) -> None:
        check_text(sentence, "sentence")

    def propose_phrases(self, sentences: Sequence[str]) -> list[list[Phrase]]:
        """The phrases of each sentence that name something to box."""
        for sentence in sentences:
            if not isinstance(sentence, str) or sentence.strip():
                check_text(sentence, "sentence")
        return self.grounding.propose(sentences) if self.grounding else [[] for _ in sentences]

    def denied_things(self, question: str, rationale: str) -> list[str]:
        """What the question takes for granted, and the rationale names only to deny."""
        asked, claimed = self.propose_phrases([question, rationale])
        spans = [span for phrase in asked if (span := find_words(phrase.text, rationale))]
        denied = [span for span in spans if not any(overlaps(span, (one.start, one.end)) for one in claimed)]
        return [rationale[start:end] for start, end in denied]

    @staticmethod
    def with_spans_in(rationale: str, evidence: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """A span always indexes the rationale, so another sentence's phrase has one only where that repeats it."""
        items = [{key: value for key, value in item.items() if key != "span"} for item in evidence]
        for item in items:
            if span := find_words(item["phrase"], rationale):
                item |= {"phrase": rationale[slice(*span)], "span": list(span)}
        return items

    def encode_phrases(
        self, sentences: Sequence[str], phrases: Sequence[Sequence[Phrase]], photo_index: Sequence[int]
    ) -> Tensors:
        """`EvqaModel.ground`'s `phrases`. Empty when no sentence has a phrase."""
        if self.grounding is None or not any(phrases):
            return {}
        return self.grounding.encode(sentences, phrases, photo_index) | self._for_decoder(sentences, phrases)

    def encode_evidence(
        self,
        questions: Sequence[str],
        rationales: Sequence[str | None] | None,
        evidence: Sequence[Evidence] | None,
        absent: Sequence[Sequence[str] | None] | None,
        photo_index: Sequence[int],
        sizes: Sequence[Size],
    ) -> Tensors:
        """`EvqaModel.forward`'s `phrases`, with their targets. Empty when no row has a labelled phrase."""
        if self.grounding is None or not sizes:
            return {}
        sentences = questions if self.ground_on == "question" else _one_a_row("rationales", rationales, questions)
        labels = _one_a_row("evidence", evidence, questions), _one_a_row("absent", absent, questions)
        labelled = [
            self.grounding.label(sentence or "", boxes, missing) if photo >= 0 else ("", {})
            for sentence, boxes, missing, photo in zip(sentences, *labels, photo_index, strict=True)
        ]
        if not (encoded := self.grounding.encode_labelled(labelled, photo_index, sizes)):
            return {}
        return encoded | self._for_decoder([text for text, _ in labelled], [list(own) for _, own in labelled])

    def _for_decoder(self, sentences: Sequence[str], phrases: Sequence[Sequence[Phrase]]) -> Tensors:
        """The sentences that have phrases, for a grounding head that also reads the decoder."""
        first = self.opening_ids(has_photo=False)[0][0]  # takes the first position's outsized state
        rows, masks = [], []
        for sentence, found in zip(sentences, phrases, strict=True):
            if found:
                ids, spans = reply_tokens(self.tokenizer, "", sentence)
                rows.append([first, *ids])
                masks += [[False, *(overlaps(span, (phrase.start, phrase.end)) for span in spans)] for phrase in found]
        return {
            "sentence_ids": pad_left(rows),
            "sentence_mask": padding_mask(rows),
            "phrase_tokens": pad_left(masks, False),
        }


def _one_a_row(name: str, values: Sequence[Any] | None, questions: Sequence[str]) -> Sequence[Any]:
    if values is None:
        return [None] * len(questions)
    if isinstance(values, str) or len(values) != len(questions):
        raise ValueError(f"{name} must be a list with one entry for each of the {len(questions)} questions")
    return values


def _as_votes(answers: Answers) -> list[str]:
    return [answers] if isinstance(answers, str) else list(answers or [])
