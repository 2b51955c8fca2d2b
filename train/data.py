"""Check training records, hold some out by photo, and order the rest into batches."""

import hashlib
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypeVar

from tqdm.auto import tqdm

from modeling_evqa.storage import files_digest
from processing.images_evqa import is_url, load_photo
from processing.labels_evqa import normalise_box
from processing.limits_evqa import check_text
from processing.records import Record, most_frequent

MAX_VALIDATION_RECORDS = 1_000
MAX_ANSWER_LABELS = 3_129  # the customary size for VQA v2
RECORDS_PER_PREFIX = 4  # of one photo, kept side by side so that a batch reads the photo's tokens once
SORTING_WINDOW = 256

Item = TypeVar("Item")


class PhotoInfo(NamedTuple):
    digest: str
    size: tuple[int, int]
    is_blank: bool = False


class Example(NamedTuple):
    """A record with the one rationale that it trains on this time."""

    record: Record
    rationale: str | None


def inspect_records(records: Sequence[Record], progress: bool = True) -> dict[str, PhotoInfo]:
    """Each photo's digest and size, having found every fault that would otherwise stop the run midway."""
    photos: dict[str, PhotoInfo] = {}
    for record in tqdm(records, desc="Checking", unit="record", disable=not progress, delay=2, leave=False):
        try:
            _check(record, photos)
        except (ValueError, OSError) as error:
            raise ValueError(f"{record.source}, record {record.id}: {error}") from None
    return photos


def _check(record: Record, photos: dict[str, PhotoInfo]) -> None:
    check_text(record.question)
    for role, texts in (("answer", record.answers), ("rationale", record.rationales)):
        for text in set(texts):
            check_text(text, role)
    if not (record.answers or record.rationales or has_labels(record)):
        raise ValueError("it has no answer, rationale or evidence to learn from")
    if record.image is None:
        return
    if record.image not in photos:
        photo = load_photo(record.image, enough=64)
        digest = photo.digest if is_url(record.image) else files_digest([Path(record.image)])
        photos[record.image] = PhotoInfo(digest, photo.size, photo.is_blank)
    for item in record.evidence or ():
        check_text(item["phrase"], "phrase")
        normalise_box(item["box"], photos[record.image].size)


def has_labels(record: Record) -> bool:
    """Whether it says of some phrase where it is, or that it is absent."""
    return record.evidence is not None or bool(record.absent)


def photo_key(record: Record, photos: dict[str, PhotoInfo]) -> str:
    return photos[record.image].digest if record.image else record.image_name or f"text {record.id}"


def fingerprint(records: Sequence[Record], photos: dict[str, PhotoInfo]) -> str:
    """Of all that training reads, but not of where it is kept."""
    digest = hashlib.sha256()
    for record in records:
        content: list[object] = [
            photo_key(record, photos),
            record.question,
            record.answers,
            record.rationales,
            record.evidence,
        ]
        content += [record.absent] if record.absent else []
        digest.update(json.dumps(content).encode())
    return digest.hexdigest()


def _by_photo(records: Sequence[Record], photos: dict[str, PhotoInfo]) -> list[list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[photo_key(record, photos)].append(record)
    return list(groups.values())


def split_by_photo(
    records: Sequence[Record], photos: dict[str, PhotoInfo], fraction: float, seed: int
) -> tuple[list[Record], list[Record]]:
    """Training and validation records with no photo in both. An answer's last examples always stay in training."""
    groups = [group for group in _by_photo(records, photos) if group[0].image]
    random.Random(seed).shuffle(groups)
    wanted = min(int(fraction * sum(map(len, groups))), MAX_VALIDATION_RECORDS)
    left = Counter(main_answer(record) for record in records)
    held_out: list[Record] = []
    for group in groups:
        answers = Counter(main_answer(record) for record in group if record.answers)
        if len(held_out) + len(group) <= wanted and all(left[answer] > n for answer, n in answers.items()):
            held_out += group
            left.subtract(answers)
    chosen = set(map(id, held_out))
    return [record for record in records if id(record) not in chosen], held_out


def main_answer(record: Record) -> str | None:
    answer = most_frequent(record.answers)
    return answer and " ".join(answer.lower().split())


def answer_labels(records: Sequence[Record]) -> list[str]:
    counts = Counter(main_answer(record) for record in records if record.image)
    return [answer for answer, _ in counts.most_common() if answer][:MAX_ANSWER_LABELS]


def training_batches(
    records: Sequence[Record], photos: dict[str, PhotoInfo], batch_size: int, seed: int
) -> Iterator[list[Example]]:
    """Epoch after epoch, from the seed alone: every process, and every resumed run, sees the same batches."""
    groups = _by_photo(records, photos)
    for epoch in count():
        generator = random.Random(f"{seed} {epoch}")
        drawn = [[as_example(one, generator) for one in generator.sample(group, len(group))] for group in groups]
        runs = [run for group in drawn for run in chunks(sorted(group, key=_length), RECORDS_PER_PREFIX)]
        generator.shuffle(runs)
        ordered = _spread_answers(runs) if len(records) <= SORTING_WINDOW else _group_lengths(runs)
        batches = chunks([example for run in ordered for example in run], batch_size)
        generator.shuffle(batches)
        yield from batches


def _spread_answers(runs: Sequence[list[Example]]) -> list[list[Example]]:
    """Each answer at even intervals. A small batch that leans to one answer teaches that answer, and not its cause."""
    answers = [main_answer(run[0].record) for run in runs]
    totals, seen, places = Counter(answers), Counter[str | None](), []
    for answer in answers:
        places.append((seen[answer] + 0.5) / totals[answer])
        seen[answer] += 1
    return [runs[index] for index in sorted(range(len(runs)), key=places.__getitem__)]


def _group_lengths(runs: Sequence[list[Example]]) -> list[list[Example]]:
    """Like lengths together, for less padding."""
    return [run for window in chunks(runs, SORTING_WINDOW) for run in sorted(window, key=lambda run: _length(run[-1]))]


def _length(example: Example) -> tuple[bool, int]:
    return bool(example.rationale), len(example.record.question) + len(example.rationale or "")


def as_example(record: Record, generator: random.Random | None = None) -> Example:
    # Evidence belongs to the first rationale.
    rationales = record.rationales if generator and not has_labels(record) else record.rationales[:1]
    return Example(record, (generator or random).choice(rationales) if rationales else None)


def chunks(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[first : first + size]) for first in range(0, len(items), size)]
