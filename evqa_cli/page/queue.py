"""The results under review: their order, their state, and the user's place among them."""

import hashlib
import json
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from processing.atomic import write_atomically
from processing.readers import values
from processing.readers.files import read_json_object
from processing.records import Record

from ..results import Result, with_model_fields
from .forms import Form, form_of, labels, record_of
from .photos import Photos
from .saved import SavedRecords

FORMAT_VERSION = 1


@dataclass(slots=True)
class Item:
    result: Result  # as saved, or else as it came
    original: Result | None = None  # None for a record that only the output file has
    status: str = "waiting"  # or "accepted", "corrected", "saved" (where there is no original) or "deleted"
    draft: dict[str, Any] | None = None  # the form, with edits that are not saved yet
    is_on_disk: bool = True  # an answer to a question asked on the page is in memory until it is saved

    @property
    def id(self) -> str:
        return self.result.record.id

    def mark_saved(self, record: Record) -> None:
        self.result, self.draft, self.is_on_disk = Result(record), None, True
        if self.original is None:
            self.status = "saved"
        else:
            self.status = "accepted" if labels(self.result) == labels(self.original) else "corrected"


FILTERS: dict[str, Callable[[Item], bool]] = {
    "All": lambda item: True,
    "To review": lambda item: item.status == "waiting",
    "Unsupported": lambda item: bool(item.result.unsupported),
    "No box": lambda item: not item.result.record.evidence,
    "Unsaved edits": lambda item: item.draft is not None and item.status != "deleted",
    "Saved": lambda item: item.status in ("accepted", "corrected", "saved"),
    "Corrected": lambda item: item.status == "corrected",
    "Deleted": lambda item: item.status == "deleted",
}


def question_key(question: str) -> str:
    """One spelling for a question, whatever its case, spacing or closing mark."""
    return " ".join(unicodedata.normalize("NFKC", question).casefold().split()).rstrip("?.! ")


def first_waiting(items: Iterable[Item]) -> Item | None:
    return next((item for item in items if item.status == "waiting"), None)


class Queue:
    """Saved records are in `out`. Deletions, unsaved edits and the user's place are in `OUT.review.json`."""

    def __init__(self, results: list[Result], out: Path) -> None:
        self.saved = SavedRecords(out)
        self.photos = Photos(self.saved.folder / "photos")
        self.state_file = out.with_name(f"{out.name}.review.json")
        ordered = sorted(results, key=lambda result: result.trust)
        self.items = {result.record.id: Item(result, result) for result in ordered}
        for record in self.saved.records.values():
            self._join(record)
        self.current: str | None = None
        self.show, self.search = "All", ""
        self._elsewhere: dict[str, dict[str, Any]] = {}  # the state of results that this run did not read
        if self.state_file.exists():
            try:
                self._restore(read_json_object(self.state_file, "review"))
            except (KeyError, TypeError, AttributeError):
                advice = "delete it to go on without your deletions and unsaved edits"
                raise ValueError(f"{self.state_file}: is damaged; {advice}") from None
        if self.current not in self.items:
            shown = self.shown()
            self.current = (first_waiting(shown) or shown[0]).id if shown else None
        if results:
            self._remember()  # a folder that cannot be written is found before any work is done

    def _join(self, record: Record) -> None:
        item = self.items.setdefault(record.id, Item(Result(record)))
        known = item.result.record
        record.image = record.image or known.image  # the photos have moved, and the input says where to
        if record.image != known.image or question_key(record.question) != question_key(known.question):
            raise ValueError(
                f"{self.saved.path}: its record {record.id!r} is about another photo or question than the one under "
                "review; save this review in another file"
            )
        item.mark_saved(record)

    def _restore(self, state: dict[str, Any]) -> None:
        if state.get("format_version") != FORMAT_VERSION:
            raise ValueError(f"{self.state_file}: was not written by this version of evqa")
        self.current, self.show, self.search = state["current"], state["show"], state["search"]
        for name, entry in state["results"].items():
            item = self.items.get(name)
            if item is None or entry["question"] != item.result.record.question:
                self._elsewhere[name] = entry
            elif entry["revision"] == self.saved.revision(name):  # otherwise a save came after it
                item.draft = entry["draft"]
                item.status = "deleted" if entry["deleted"] else item.status

    def _remember(self) -> None:
        results = {
            item.id: {
                "question": item.result.record.question,
                "revision": self.saved.revision(item.id),
                "deleted": item.status == "deleted",
                "draft": item.draft,
            }
            for item in self.items.values()
            if item.is_on_disk and (item.draft or item.status == "deleted")
        }
        state = {"format_version": FORMAT_VERSION, "current": self.current, "show": self.show, "search": self.search}
        self.saved.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.state_file, json.dumps(state | {"results": self._elsewhere | results}).encode())

    def is_shown(self, item: Item) -> bool:
        if not FILTERS[self.show](item):
            return False
        if not self.search:
            return True
        record = item.result.record
        text = "\n".join([record.question, item.result.answer, item.result.rationale, record.id, record.image_name])
        return self.search.casefold() in text.casefold()

    def shown(self) -> list[Item]:
        return [item for item in self.items.values() if self.is_shown(item)]

    def around(self, name: str | None) -> tuple[list[Item], list[Item]]:
        """The shown items before and after this one, which need not be shown itself."""
        before: list[Item] = []
        after: list[Item] = []
        side = before
        for item in self.items.values():
            if item.id == name:
                side = after
            elif self.is_shown(item):
                side.append(item)
        return before, after

    def item(self, name: str, revision: str | None = None) -> Item:
        """With a `revision`, it refuses a tab whose form is older than the saved record."""
        if name not in self.items:
            raise ValueError("this result is no longer in the queue; reload the page")
        if revision is not None and revision != self.saved.revision(name):
            raise ValueError("this result was changed in another tab; reload the page to see it")
        return self.items[name]

    def open(self, name: str) -> None:
        item = self.item(name)
        self.current = name
        if item.is_on_disk:
            self._remember()

    def narrow(self, show: str, search: str) -> None:
        """Stay on the current result if it passes the new filter, or else go to the first that does."""
        if show not in FILTERS:
            raise ValueError(f"no filter is called {show!r}")
        self.show, self.search = show, search.strip()
        shown = [item.id for item in self.shown()]
        if shown:
            self.open(self.current if self.current in shown else shown[0])
        else:
            self.current = None

    def keep_draft(self, item: Item, form: Form) -> None:
        item.draft = None if form == form_of(item.result) else asdict(form)
        if item.is_on_disk:
            self._remember()

    def save(self, item: Item, form: Form) -> None:
        source = self.photo_of(item)
        _, size = self.photos.preview(source)
        record = record_of(form, item.result, size)
        self.photos.keep(source)
        self.saved.put(record)
        item.mark_saved(record)

    def delete(self, item: Item, form: Form) -> None:
        """Leave the result out of the saved file. Its form stays as a draft, so that Save brings it back."""
        self.saved.remove(item.id)
        item.result, item.status = item.original or item.result, "deleted"
        self.keep_draft(item, form)

    def photo_of(self, item: Item) -> str:
        if item.result.record.image is None:
            raise ValueError(f"the photo {item.result.record.image_name} is not there")
        return item.result.record.image

    def find(self, photo: str, question: str) -> Item | None:
        about_photo = (item for item in self.items.values() if item.result.record.image == photo)
        matches = [item for item in about_photo if question_key(item.result.record.question) == question_key(question)]
        return next((item for item in matches if item.id in self.saved.records), matches[0] if matches else None)

    def add(self, photo: str, question: str, answered: Mapping[str, Any]) -> Item:
        """Put the pipeline's result for a new question after the current one."""
        name = hashlib.sha256(ascii((photo, question_key(question))).encode()).hexdigest()[:16]
        record = Record(name, question, photo, Path(photo).name, layout="evqa")
        record.answers = [answered["answer"]] if answered["answer"] else []
        record.rationales = [answered["rationale"]] if answered["rationale"] else []
        record.evidence = values.evidence(answered["evidence"], answered["rationale"])
        result = with_model_fields(record, answered)
        item = Item(result, result, is_on_disk=False)
        entries = list(self.items.items())
        place = list(self.items).index(self.current) + 1 if self.current in self.items else len(entries)
        self.items = dict([*entries[:place], (name, item), *entries[place:]])
        return item
