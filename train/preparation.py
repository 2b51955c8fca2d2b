"""What the starting model adds to a run: the clues to look for, its findings, and the replies to keep.

They are stored with the checkpoints, so that a resumed run has the same ones whatever has shipped since.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from tqdm.auto import tqdm

from modeling_evqa import EvqaModel
from modeling_evqa.looking_evqa import Looker
from processing.atomic import write_atomically
from processing.records import Record

from .clues import find_clues
from .collation import Collator
from .data import Example, chunks
from .replay import general_replies

PREPARED = "prepared.json"
RECORDS_AT_ONCE = 16
LONGEST_REPLY = 24  # tokens


class _Place(NamedTuple):
    path: str
    size: tuple[int, int]
    is_blank: bool


class Preparation:
    def __init__(self, model: EvqaModel, collate: Collator) -> None:
        self.model, self.collate = model, collate
        self.looker = Looker(model, collate.processor, self._regions)
        self.known: dict[str, str | None] = {}
        self.replies: list[Record] = []

    def findings(self, record: Record) -> str | None:
        return self.known.get(self._key(record)) if record.image else None

    def load_or_make(
        self, records: Sequence[Record], held_out: Sequence[Record], seed: int, replays: bool, file: Path
    ) -> None:
        photos, processor = self.collate.photos, self.collate.processor
        if not file.exists():
            self.model.eval()
            if replays and not processor.answer_labels:
                self.replies = general_replies(records, self._reply, seed)
            if self._uses_findings:
                # An earlier run's clues stay, unless this one finds others.
                processor.clues = processor.clues | find_clues(records, self.replies, self._presence, seed)
            self._look([*records, *held_out])
            replies = [
                [photos[one.image or ""].digest, one.question, one.answers, one.rationales] for one in self.replies
            ]
            file.parent.mkdir(exist_ok=True)
            made = {"clues": processor.clues, "findings": self.known, "replies": replies}
            write_atomically(file, json.dumps(made).encode())
        paths = {photos[record.image].digest: record.image for record in records if record.image}
        try:
            stored = json.loads(file.read_bytes())
            self.known, processor.clues = stored["findings"], stored.get("clues", {})
            self.replies = [
                Record("replay", question, paths[digest], answers=answers, rationales=rationales)
                for digest, question, answers, rationales in stored["replies"]
            ]
        except (ValueError, KeyError) as error:
            raise ValueError(f"{file}: damaged ({error})") from None

    def _key(self, record: Record) -> str:
        return f"{self.collate.photos[record.image or ''].digest} {record.question}"

    def _regions(self, places: Sequence[_Place]) -> tuple[list[int], torch.Tensor]:
        distinct, tower = list(dict.fromkeys(places)), self.collate.towers["regions"]
        features = [tower(place.path, self.collate.photos[place.path])["features"] for place in distinct]
        return [distinct.index(place) for place in places], torch.cat(features)

    @property
    def _uses_findings(self) -> bool:
        collate = self.collate
        return collate.processor.use_findings and "regions" in collate.towers and not collate.only_grounding

    def _place(self, record: Record) -> _Place:
        photo = self.collate.photos[record.image or ""]
        return _Place(record.image or "", photo.size, photo.is_blank)

    def _presence(self, record: Record, things: Sequence[str]) -> list[float]:
        with torch.autocast(self.model.device.type, enabled=False):
            seen = self.looker.look_for(self._place(record), things)
        return [min((sighting.log_odds for sighting in own), default=-math.inf) for own in seen]

    def _look(self, records: Sequence[Record]) -> None:
        if not self._uses_findings:
            return
        new = {self._key(record): record for record in records if record.image}
        for keys in tqdm(chunks(sorted(new), RECORDS_AT_ONCE), desc="Looking", unit="batch", delay=2, leave=False):
            places = [self._place(new[key]) for key in keys]
            with torch.autocast(self.model.device.type, enabled=False):  # as in the pipeline
                findings = self.looker.findings(places, [new[key].question for key in keys])
            self.known.update(zip(keys, findings, strict=True))

    def _reply(self, records: Sequence[Record]) -> list[Record]:
        self._look(records)
        processor, replies = self.collate.processor, []
        for some in tqdm(chunks(records, RECORDS_AT_ONCE), desc="Asking", unit="batch", delay=2, leave=False):
            batch = self.collate([Example(record, None) for record in some], targets=False)
            generated = self.model.generate(**batch, num_beams=1, do_sample=False, max_new_tokens=LONGEST_REPLY)
            for record, answer_ids, ids in zip(some, generated.answer_ids, generated.rationale_ids, strict=True):
                answer, rationale = processor.decode_answer(answer_ids), processor.decode_rationale(ids)
                # A reply that was cut short would teach the model to stop there.
                answers = [answer] if answer and len(answer_ids) < self.model.config.answer_token_limit else []
                rationales = [rationale] if rationale and len(ids) < LONGEST_REPLY else []
                replies.append(replace(record, answers=answers, rationales=rationales))
        return replies
