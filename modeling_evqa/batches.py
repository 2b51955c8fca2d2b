"""Run the pipeline over records, going on past those that fail."""

from collections.abc import Iterator, Sequence
from typing import Any

from tqdm.auto import tqdm

from processing.records import Record


def predict_records(
    pipe: Any,
    records: Sequence[Record],
    batch_size: int | None = None,
    choose: bool = False,
    progress: bool = True,
    **options: Any,
) -> Iterator[tuple[Record, dict[str, Any] | Exception]]:
    """Each record, in order, with its result or with why it has none. `choose` answers among its `choices`."""
    batch_size = batch_size or pipe.batch_size
    with tqdm(total=len(records), unit="record", disable=not progress, mininterval=1) as bar:
        for first in range(0, len(records), batch_size):
            batch = records[first : first + batch_size]
            rows = _prepare(pipe, batch, choose)
            results = iter(pipe([row for row in rows if isinstance(row, dict)], batch_size=batch_size, **options))
            for record, row in zip(batch, rows, strict=True):
                yield record, next(results) if isinstance(row, dict) else row
            bar.update(len(batch))


def _prepare(pipe: Any, batch: Sequence[Record], choose: bool) -> list[dict[str, Any] | Exception]:
    rows: list[dict[str, Any] | Exception] = []
    photos: dict[str | None, Any] = {}
    for record in batch:
        row = {"image": photos.get(record.image, record.image), "question": record.question}
        candidates = record.choices if choose else record.candidates or None
        try:
            row = pipe.preprocess(row, candidates=candidates, given_answer=record.given_answer)
        except (ValueError, OSError) as error:
            rows.append(error)
        else:
            photos[record.image] = row["image"]
            rows.append(row)
    return rows
