"""Parquet files and Hub data sets, a few rows at a time, since rows may embed photos."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .files import Row

BATCH_ROWS = 64


def parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            described = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            yield from _rows(file.iter_batches(BATCH_ROWS), described.get("info", {}).get("features", {}))
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path}: cannot be read as Parquet: {error}") from None


def hub_rows(name: str, split: str | None) -> Iterator[Row]:
    """`name` is OWNER/NAME, or OWNER/NAME:SUBSET."""
    import datasets

    repo, _, subset = name.partition(":")
    try:
        dataset = datasets.load_dataset(repo, subset or None, split=split)
    except Exception as error:  # the library's download, parsing and split errors share no base class
        raise ValueError(f"{name}: not a local file, and not readable as a Hub data set: {error}") from None
    if isinstance(dataset, datasets.DatasetDict):
        if len(dataset) > 1:
            raise ValueError(f"{name}: has the splits {', '.join(dataset)}; choose one with --split")
        (dataset,) = dataset.values()
    return _rows(dataset.with_format("arrow").iter(BATCH_ROWS), dataset.features.to_dict())


def _rows(batches: Iterable[Any], features: dict[str, Any]) -> Iterator[Row]:
    # A ClassLabel column stores the answer "yes" as its index.
    labels = {key: kind["names"] for key, kind in features.items() if isinstance(kind, dict) and "names" in kind}
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        for key, names in labels.items():
            if isinstance(row.get(key), int):
                row[key] = names[row[key]] if 0 <= row[key] < len(names) else None
        yield f"row {number}", row
