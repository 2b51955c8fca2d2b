"""The grounder's processor: photos, sentences and their labels in, tensors out, and tensors back to evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoTokenizer
from transformers.image_transforms import center_to_corners_format
from transformers.utils import cached_file

from .images_evqa import Photo
from .labels_evqa import NOT_LABELLED, Label, label_phrases, normalise_box
from .sightings_evqa import Sighting, findings_of
from .tagger_evqa import TAGGER_FILES, Phrase, PhraseTagger, shipped_tagger

__all__ = ["GroundingProcessor"]

Size = tuple[int, int]
Evidence = Sequence[Mapping[str, Any]] | None

# OWL-ViT was trained at 768 pixels. 512 costs two fifths of that, and the shipped head is trained for it.
DETECTOR_SIDES = {"owlvit": 512, "owlv2": 960}
DINO_SIDE = 800
# Most detectors squeeze a photo into a square, and miss things in a panorama. Past one ratio, we pad to the other.
MOST_STRETCH, PADDED_STRETCH = 1.8, 4 / 3
LONGEST_PADDED_SIDE = 2048


@dataclass
class GroundingProcessor:
    """Its parts are saved in folders. `settings` is the rest, which its owner keeps and gives to `from_pretrained`."""

    image_processor: Any
    tokenizer: Any
    tagger: PhraseTagger = field(default_factory=shipped_tagger)
    query_template: str = "a photo of a {}"
    max_query_tokens: int = 16

    @classmethod
    def for_detector(cls, name: str, config: Any, **hub: Any) -> "GroundingProcessor":
        """For a pretrained detector, whose configuration is `config`, with the shipped tagger."""
        if config.model_type in DETECTOR_SIDES:
            side = min(DETECTOR_SIDES[config.model_type], config.vision_config.image_size)
            settings = {"max_query_tokens": config.text_config.max_position_embeddings}
        else:
            side, settings = DINO_SIDE, {"query_template": "{}."}
        image_processor = AutoImageProcessor.from_pretrained(name, size={"height": side, "width": side}, **hub)
        return cls(image_processor, AutoTokenizer.from_pretrained(name, **hub), **settings)

    def pixel_values(self, photo: Photo) -> torch.Tensor:
        """(1, 3, side, side), never cropped."""
        image, frame = photo.image, self.frame(photo.size)
        if frame != photo.size and not self.pads_itself:
            scale = min(image.width / photo.size[0], LONGEST_PADDED_SIDE / max(frame))
            image = Image.new("RGB", _scaled(frame, scale), "grey")
            image.paste(photo.image.resize(_scaled(photo.size, scale)))
        return self.image_processor(images=[image], return_tensors="pt")["pixel_values"]

    @property
    def pads_itself(self) -> bool:
        return type(self.image_processor).__name__.startswith("Owlv2")

    def frame(self, size: Size) -> Size:
        """What normalised boxes are fractions of: the photo with any padding, on its right or beneath it."""
        longer = max(size)
        if self.pads_itself:
            return longer, longer
        if longer <= MOST_STRETCH * min(size):
            return size
        return (
            (longer, round(longer / PADDED_STRETCH)) if size[0] == longer else (round(longer / PADDED_STRETCH), longer)
        )

    def propose(self, sentences: Sequence[str]) -> list[list[Phrase]]:
        return self.tagger.propose(sentences)

    def encode(
        self, sentences: Sequence[str], phrases: Sequence[Sequence[Phrase]], photo_index: Sequence[int]
    ) -> dict[str, torch.Tensor]:
        """`Grounder.forward`'s `phrases`, in row order. Empty when no sentence has a phrase."""
        rows = [row for row, found in enumerate(phrases) if found]
        if not rows:
            return {}
        encodings = self.tagger.split([sentences[row] for row in rows])
        word_vectors, word_counts = self.tagger.word_vectors(encodings)
        flat = [(sentence, row, phrase) for sentence, row in enumerate(rows) for phrase in phrases[row]]
        words = torch.zeros(len(flat), word_vectors.shape[1], dtype=torch.bool)
        for index, (sentence, _, phrase) in enumerate(flat):
            offsets = encodings[sentence].offsets
            words[index, [token for token, (a, b) in enumerate(offsets) if a < phrase.end and phrase.start < b]] = True
        query_ids, query_mask = self.encode_queries([phrase.text for _, _, phrase in flat])
        return {
            "word_vectors": word_vectors,  # (sentences, tokens, word_width)
            "word_counts": word_counts,
            "phrase_words": words,  # (phrases, tokens)
            "phrase_sentences": torch.tensor([sentence for sentence, _, _ in flat]),
            "phrase_rows": torch.tensor([row for _, row, _ in flat]),
            "phrase_photos": torch.tensor([photo_index[row] for _, row, _ in flat]),
            "phrase_plurals": torch.tensor([phrase.is_plural for _, _, phrase in flat]),
            "query_ids": query_ids,
            "query_mask": query_mask,
        }

    def encode_queries(self, texts: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
        queries = self.tokenizer(
            [self.query_template.format(text.lower()) for text in texts],
            padding=True,
            padding_side="right",
            truncation=True,
            max_length=self.max_query_tokens,
            split_special_tokens=True,
            return_tensors="pt",
        )
        return queries["input_ids"], queries["attention_mask"]

    def label(
        self, sentence: str, evidence: Evidence, absent: Sequence[str] | None = None
    ) -> tuple[str, dict[Phrase, Label]]:
        """A record's sentence, with any labelled phrase that it lacks, and its phrases; none if none is labelled."""
        if evidence is None and not absent:
            return sentence, {}
        return label_phrases(sentence, self.propose([sentence])[0], evidence, absent or ())

    def encode_labelled(
        self, labelled: Sequence[tuple[str, Mapping[Phrase, Label]]], photo_index: Sequence[int], sizes: Sequence[Size]
    ) -> dict[str, torch.Tensor]:
        """`encode` with targets, from what `label` gave for each row. `photo_index` points into `sizes`."""
        labels = [
            (label, sizes[photo])
            for (_, own), photo in zip(labelled, photo_index, strict=True)
            for label in own.values()
        ]
        if all(label.presence == NOT_LABELLED for label, _ in labels):
            return {}
        boxes = [normalise_box(box, size, self.frame(size)) for label, size in labels for box in label.boxes]
        return self.encode([text for text, _ in labelled], [list(own) for _, own in labelled], photo_index) | {
            "target_boxes": torch.tensor(boxes).reshape(-1, 4),
            "target_counts": torch.tensor([len(label.boxes) for label, _ in labels]),
            "target_presence": torch.tensor([label.presence for label, _ in labels]),
        }

    def to_pixels(self, boxes: torch.Tensor, size: Size) -> torch.Tensor:
        """Normalised (cx, cy, w, h) to [x0, y0, x1, y1] inside the upright original."""
        corners = center_to_corners_format(boxes.float().cpu()) * torch.tensor(self.frame(size) * 2)
        return corners.clamp(min=0).minimum(torch.tensor(size * 2))

    def sightings(
        self, grounding: Any, log_odds: torch.Tensor, phrases: Sequence[Sequence[Phrase]], sizes: Sequence[Size]
    ) -> list[list[Sighting]]:
        """Each row's, from the grounder's output and its `presence_log_odds`. `sizes` has one entry a row."""
        found = zip(grounding.scores.float().cpu(), grounding.boxes, log_odds.tolist(), strict=True)
        sightings: list[list[Sighting]] = [[] for _ in phrases]
        for row, size in enumerate(sizes):
            for phrase in phrases[row]:
                scores, boxes, odds = next(found)
                sightings[row].append(Sighting(phrase, scores, self.to_pixels(boxes, size), size, odds))
        return sightings

    findings = staticmethod(findings_of)

    @property
    def settings(self) -> dict[str, Any]:
        return {"query_template": self.query_template, "max_query_tokens": self.max_query_tokens}

    def save_pretrained(self, folder: str | Path) -> None:
        self.image_processor.save_pretrained(Path(folder, "detector_image_processor"))
        self.tokenizer.save_pretrained(Path(folder, "detector_tokenizer"))
        self.tagger.save_pretrained(Path(folder, "phrase_tagger"))

    @classmethod
    def from_pretrained(
        cls, name: str | Path, settings: Mapping[str, Any], has_tagger: bool = True, subfolder: str = "", **hub: Any
    ) -> "GroundingProcessor":
        """Format 1 has no tagger of its own, and takes the shipped one."""

        def load(part: str, loader: Any) -> Any:
            try:
                return loader(name, subfolder=Path(subfolder, part).as_posix(), **hub)
            except (OSError, ValueError) as error:
                raise OSError(f"{name}: its {part} folder is missing or damaged") from error

        return cls(
            image_processor=load("detector_image_processor", AutoImageProcessor.from_pretrained),
            tokenizer=load("detector_tokenizer", AutoTokenizer.from_pretrained),
            tagger=load("phrase_tagger", _load_tagger) if has_tagger else shipped_tagger(),
            **settings,
        )


def _scaled(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _load_tagger(name: str | Path, **hub: Any) -> PhraseTagger:
    files = [cached_file(name, file, **hub) for file in TAGGER_FILES]
    try:
        return PhraseTagger.from_files(*files)
    except Exception as error:  # tokenizers raises nothing narrower
        raise ValueError(str(error)) from error
