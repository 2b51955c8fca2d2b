"""python -m train.default_data DATA OUT, from the repository's root: write the shipped model's training files."""

import sys
from pathlib import Path

from processing.synthesis import write_records

from .boxes import box_records
from .mismatches import mismatch_records
from .rationales import rationale_records

data, out = (Path(argument).resolve() for argument in sys.argv[1:])
out.mkdir(parents=True, exist_ok=True)
boxes = box_records(data)
files = rationale_records(data) | {"boxes": boxes, "mismatches": mismatch_records(data, boxes)}
for name, records in files.items():
    write_records(records, out / f"{name}.jsonl")
    print(f"{name}: {len(records):,} records, {sum(bool(record.image) for record in records):,} with a photo")
