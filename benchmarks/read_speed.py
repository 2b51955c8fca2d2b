"""CPU time and peak memory of reading generated data sets of growing size: `python benchmarks/read_speed.py`."""

import argparse
import csv
import json
import tempfile
import time
import tracemalloc
from pathlib import Path

from processing.readers import read_records

QUESTIONS_PER_PHOTO = 5
RATIONALE = "A man in a red jacket is riding a wave on a surfboard."


def write_data(path: Path, count: int) -> None:
    photos = [(number, number // QUESTIONS_PER_PHOTO) for number in range(count)]
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".json":
            shared = {"answers": ["yes"] * 10, "multiple_choice_answer": "yes", "explanation": [RATIONALE, 0.8]}
            json.dump([{"img_id": photo, "question": f"Is it {n}?", **shared} for n, photo in photos], file)
            return
        shared = {"answer": "yes", "rationale": RATIONALE}
        rows = [
            {"id": n, "image": f"val2017/{photo:012d}.jpg", "question": f"Is it {n}?", **shared} for n, photo in photos
        ]
        if path.suffix == ".csv":
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        else:
            evidence = [{"phrase": "man", "span": [2, 5], "box": [10, 20, 110, 220]}]
            file.writelines(json.dumps({**row, "evidence": evidence}) + "\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--memory", action="store_true", help="read again under tracemalloc, which is slow")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "val2017").mkdir()
        for photo in range(max(args.sizes) // QUESTIONS_PER_PHOTO + 1):
            (folder / "val2017" / f"{photo:012d}.jpg").touch()  # reading finds photos, and never opens them
        for name in ("vqa-e.json", "grounded.jsonl", "table.csv"):
            for size in args.sizes:
                write_data(folder / name, size)
                start = time.process_time()
                count = len(read_records(folder / name).records)
                seconds = time.process_time() - start
                line = f"{name:15} {count:>9,} records {seconds:6.2f} s {seconds / count * 1e6:5.0f} us a record"
                if args.memory:
                    tracemalloc.start()
                    read_records(folder / name)
                    line += f" {tracemalloc.get_traced_memory()[1] / 1e6:6.0f} MB"
                    tracemalloc.stop()
                print(line, flush=True)


if __name__ == "__main__":
    main()
