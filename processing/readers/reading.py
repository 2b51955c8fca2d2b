"""The one way in: any source to checked records."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from ..boxes import check_format
from ..records import ANSWER_KINDS, Record, most_frequent
from .box_formats import BoxReader
from .chats import is_chat, turn_rows
from .choices import ANSWER_FORMATS, likely_answer_format, resolve_choice
from .columns import Columns
from .files import RepeatedKeys, repeated_key
from .layouts import LAYOUTS, Converter, converter
from .photos import URL, CachedPhoto, PhotoFinder
from .published import recognise
from .sources import source_rows
from .values import is_blank, tidy

PROBLEMS_SHOWN = 5
ROWS_TO_RECOGNISE = 20
PathLike = str | Path


@dataclass
class RecordSet:
    records: list[Record] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # one message for each record left out
    layout: str = ""
    unread_columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what else was left unread


def read_records(
    source: PathLike,
    *,
    images: PathLike | None = None,
    layout: str | None = None,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
    photos: Literal["required", "optional", "ignored"] = "required",
    references: bool = True,
    skip_bad: bool = False,
    limit: int | None = None,
    questions: PathLike | None = None,
    annotations: PathLike | None = None,
    explanations: PathLike | None = None,
    scene_graphs: PathLike | None = None,
    box_format: str | None = None,
    answer_format: str | None = None,
    answers_are: str | None = None,
) -> RecordSet:
    """Read a file, a Hub data set, or a folder of photos with a `questions` file.

    `columns` maps fields to the file's own names, as in `{"question": "Prompt"}`. With `photos="optional"` an absent
    photo leaves `Record.image` None; with "ignored" none is looked for. `references=False` neither reads nor checks
    answers, rationales and evidence. Bad records raise one ValueError, or go to `skipped` if `skip_bad` is set.
    `box_format`, `answer_format` and `answers_are` state what is otherwise judged from the file.
    """
    _check_options(layout, columns, photos, limit, images)
    _check_conventions(box_format, answer_format, answers_are)
    source, names = str(source), Columns(columns)
    path = Path(source)
    given = {"annotations": annotations, "explanations": explanations, "scene_graphs": scene_graphs}
    companions = {option: Path(file) for option, file in given.items() if file is not None}
    finder = PhotoFinder([path] if path.is_dir() else [*([Path(images)] if images else []), path.parent])
    result = RecordSet()
    rows = source_rows(source, names, split, Path(questions) if questions else None, result.notes)
    head = list(islice(rows, ROWS_TO_RECOGNISE))
    result.layout = layout or _recognise([row for _, row in head if isinstance(row, dict)], names)
    rows = turn_rows(chain(head, rows), names) if result.layout == "chat" else chain(head, rows)
    convert = converter(result.layout, path, references, names, companions)
    # Published sets ask some photos the same question twice. In a file that someone typed, it is more likely a slip.
    is_published = result.layout in ("vqa-e", "chat") or path.suffix.casefold() == ".parquet" or not path.exists()
    ids = _Ids(numbers_derived=is_published, numbers_given=result.layout == "chat")
    for place, row in rows:
        if isinstance(row, dict) and all(map(is_blank, row.values())):
            continue
        try:
            record = _convert(row, convert)
            record.question = tidy(record.question)
            _attach_photo(record, finder, photos)
            ids.claim(record, place)
        except ValueError as error:
            result.skipped.append(f"{source}, {place}{_id_note(row, names)}: {error}")
            continue
        record.source, record.image_name = source, _public(record.image_name)
        record.answers_are = record.answers_are or answers_are
        result.records.append(record)
        if len(result.records) == limit:
            break
    if result.layout in ("evqa", "chat"):
        _apply_conventions(result, source, ids.places, box_format, answer_format)
    if absent := [column for name, column in names.mapping.items() if names.seen and name not in names.seen]:
        raise ValueError(f"{source}: has no column {absent[0]!r}; its unused ones are: {', '.join(names.unread)}")
    if result.skipped and not (skip_bad and result.records):
        raise ValueError(summarise_problems(result.skipped, len(result.records)))
    if not result.records:
        raise ValueError(f"{source}: holds no records")
    if explanations and references and not limit and not any(record.rationales for record in result.records):
        raise ValueError(f"{explanations}: explains no question of {source}; is it of the same split?")
    result.unread_columns = list(names.unread)
    return result


def _check_options(layout: str | None, columns: Any, photos: str, limit: int | None, images: PathLike | None) -> None:
    if layout and layout not in LAYOUTS:
        raise ValueError(f"no layout is called {layout!r}; choose from {', '.join(LAYOUTS)}")
    if columns and layout not in (None, "evqa", "chat"):
        raise ValueError(f"--columns is for your own files; the {layout} layout has fixed names")
    if photos not in ("required", "optional", "ignored"):
        raise ValueError(f"photos should be 'required', 'optional' or 'ignored', not {photos!r}")
    if limit is not None and limit < 1:
        raise ValueError(f"--limit should be at least 1, not {limit}")
    if images and photos != "ignored" and not Path(images).is_dir():
        raise NotADirectoryError(f"--images {images}: no such folder")


def _check_conventions(box_format: str | None, answer_format: str | None, answers_are: str | None) -> None:
    if box_format is not None:
        check_format(box_format)
    if answer_format not in (None, *ANSWER_FORMATS):
        raise ValueError(f"answer_format is one of {', '.join(ANSWER_FORMATS)}, not {answer_format!r}")
    if answers_are not in (None, *ANSWER_KINDS):
        raise ValueError(f"answers_are is {' or '.join(ANSWER_KINDS)}, not {answers_are!r}")


def _recognise(rows: list[dict[str, Any]], names: Columns) -> str:
    """By a vote, since the first row may be a broken one."""

    def vote(row: dict[str, Any]) -> str:
        if is_chat(row) and not names.has_question(row):
            return "chat"
        return "evqa" if names.mapping else recognise(row)

    return most_frequent(map(vote, rows)) or "evqa"


def _apply_conventions(
    result: RecordSet, source: str, places: dict[str, str], box_format: str | None, answer_format: str | None
) -> None:
    """Bring boxes to pixel corners and chosen answers to text. How each is written shows only in the whole file."""
    records, result.records = result.records, []
    boxes = BoxReader([(r.evidence, r.image) for r in records if r.evidence], box_format, source, "--box-format")
    answers_as = answer_format or likely_answer_format(records, source)
    for record in records:
        try:
            boxes.convert(record.evidence or [], record.image)
            resolve_choice(record, answers_as, is_stated=answer_format is not None)
        except (ValueError, OSError) as error:
            result.skipped.append(f"{source}, {places[record.id]} (id {record.id}): {error}")
        else:
            result.records.append(record)


def _convert(row: Any, convert: Converter) -> Record:
    if isinstance(row, ValueError):
        raise row
    if isinstance(row, RepeatedKeys):
        raise ValueError(f"{repeated_key(row)!r} appears twice")
    if not isinstance(row, dict):
        raise ValueError(f"should be an object with an image and a question, not {row!r:.60}")
    return convert(row)


def _attach_photo(record: Record, finder: PhotoFinder, photos: str) -> None:
    name = record.image_name
    if isinstance(name, CachedPhoto):
        record.image, record.image_name = str(name), Path(name).name
    elif name and photos != "ignored":
        record.image = finder.find(name)
    if record.image is None and photos == "required":
        if not name:
            raise ValueError("'image' is missing or empty; if the column has another name, add --columns image=NAME")
        raise ValueError(f"photo {name!r} is not in {' or '.join(finder.roots)}; give its folder with --images")


def _public(name: str) -> str:
    if not URL.match(name):
        return name
    from ..images_evqa import public_url  # Pillow and NumPy would slow the command's help

    return public_url(name)


class _Ids:
    """Derives the missing ids. A repeated one is refused, or else numbered."""

    def __init__(self, numbers_derived: bool, numbers_given: bool) -> None:
        self.numbers_derived, self.numbers_given = numbers_derived, numbers_given
        self.places: dict[str, str] = {}
        self.repeats: Counter[str] = Counter()

    def claim(self, record: Record, place: str) -> None:
        problem, may_repeat = "the id repeats that of {}", self.numbers_given
        if not record.id:
            digest = hashlib.sha256(ascii((record.image_name, record.question)).encode()).hexdigest()[:10]
            stem = _public(record.image_name).rpartition("/")[2].rsplit(".", 1)[0]
            record.id = f"{stem[:40]}-{digest}".lstrip("-")
            problem = "the photo and question repeat those of {}; to keep both, give each an id"
            may_repeat = self.numbers_derived
        first = record.id
        while may_repeat and record.id in self.places:
            self.repeats[first] += 1
            record.id = f"{first}-{self.repeats[first] + 1}"
        if record.id in self.places:
            raise ValueError(problem.format(self.places[record.id]))
        self.places[record.id] = place


def _id_note(row: Any, names: Columns) -> str:
    ids = [row[key] for key in row if names.field_of(key) == "id"] if isinstance(row, dict) else []
    return f" (id {ids[0]!s:.60})" if ids and not is_blank(ids[0]) else ""


def summarise_problems(problems: list[str], usable: int) -> str:
    bad = len(problems)
    if bad == 1:
        return problems[0] + (". To leave this record out, add --skip-bad" if usable else "")
    advice = "; correct them, or leave them out with --skip-bad" if usable else ""
    more = [f"and {bad - PROBLEMS_SHOWN:,} more"] if bad > PROBLEMS_SHOWN else []
    head = f"{bad:,} of {bad + usable:,} records cannot be used{advice}:"
    return "\n  ".join([head, *problems[:PROBLEMS_SHOWN], *more])
