"""The frozen detector's outputs, each worked out once: a photo's regions and boxes, and a phrase's query."""

from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tqdm.auto import tqdm

from modeling_evqa.grounder_evqa import Grounder
from processing.images_evqa import load_photo
from processing.phrasing_evqa import GroundingProcessor

QUERIES_AT_ONCE = 128


class FrozenDetector:
    def __init__(self, grounder: Grounder, processor: GroundingProcessor, folder: Path) -> None:
        self.grounder, self.processor, self.folder = grounder, processor, folder
        folder.mkdir(parents=True, exist_ok=True)
        self.query_file = folder / "queries.safetensors"
        self.known_queries = load_file(self.query_file) if self.query_file.exists() else {}

    @torch.no_grad()
    def photo(self, photo: Path) -> tuple[torch.Tensor, torch.Tensor]:
        """Its regions (regions, width) and their boxes (regions, 4)."""
        file = self.folder / f"{photo.parent.parent.name}-{photo.stem}.safetensors"
        saved = load_file(file) if file.exists() else {}
        if "features" not in saved:
            saved["features"] = self.grounder.encode(self.processor.pixel_values(load_photo(photo))).half()
        if "boxes" not in saved:
            saved = {
                "features": saved["features"].clone(),
                "boxes": self.grounder.detector.locate(saved["features"].float()),
            }
            save_file(saved, file)
        return saved["features"].flatten(0, 2).float(), saved["boxes"][0].clone()

    @torch.no_grad()
    def learn_queries(self, texts: Iterable[str]) -> None:
        new = sorted(
            {text.lower() for text in texts} - self.known_queries.keys(), key=lambda text: (text.count(" "), len(text))
        )
        for first in tqdm(range(0, len(new), QUERIES_AT_ONCE), desc="Queries", delay=5):
            some = new[first : first + QUERIES_AT_ONCE]
            queries = self.grounder.detector.embed_queries(*self.processor.encode_queries(some))
            self.known_queries |= {text: query.clone() for text, query in zip(some, queries, strict=True)}
        if new:
            save_file(self.known_queries, self.query_file)

    def queries(self, texts: Iterable[str]) -> torch.Tensor:
        return torch.stack([self.known_queries[text.lower()] for text in texts])
