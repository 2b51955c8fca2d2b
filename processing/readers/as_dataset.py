"""Records as a `datasets.Dataset`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .reading import read_records

if TYPE_CHECKING:
    import datasets


def load_dataset(source: str | Path, **options: Any) -> "datasets.Dataset":
    """`read_records`, as a data set. `image` holds paths; `.cast_column("image", datasets.Image())` decodes them."""
    from datasets import Dataset, Features, List, Value

    result = read_records(source, **options)
    if result.skipped:
        warnings.warn(f"skipped {len(result.skipped):,} bad records, the first: {result.skipped[0]}", stacklevel=2)
    text, number = Value("string"), Value("float64")
    features = Features(
        id=text,
        image=text,
        image_name=text,
        question=text,
        answers=List(text),
        rationales=List(text),
        evidence=List({"phrase": text, "span": List(Value("int32")), "box": List(number)}),
        absent=List(text),
        answers_are=text,
        given_answer=text,
        candidates=List(text),
        layout=text,
        answer_type=text,
        answer_scores=List({"answer": text, "score": number}),  # Arrow's structs cannot vary their keys by row
        choices=List(text),
        correct_choice=text,
        difficult=Value("bool"),
    )
    table = {name: [getattr(record, name) for record in result.records] for name in features}
    table["evidence"] = [items and [{"span": None, **item} for item in items] for items in table["evidence"]]
    table["candidates"] = [answers or None for answers in table["candidates"]]  # a row is an input of the pipeline
    table["answer_scores"] = [
        None if scores is None else [{"answer": answer, "score": score} for answer, score in scores.items()]
        for scores in table["answer_scores"]
    ]
    return Dataset.from_dict(table, features=features)
