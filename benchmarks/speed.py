"""evqa beside a do-it-yourself chain, taking turns in one run.

    python benchmarks/speed.py PEER.py RECORDS.jsonl [--cases single batch process stock memory]

PEER.py defines `Chain(stock, dtype)`, called with lists of images and questions, and runs as a script.
"""

import argparse
import json
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from PIL import Image
from processes import EVQA, run

from modeling_evqa import load_pipeline
from processing.readers import read_records
from processing.records import Record
from processing.synthesis import write_records

HEADER = "| Case | evqa, seconds: median (range) | The chain | Ratio |\n|---|---|---|---|"
STOCK_SECONDS = 60  # the stock chain stops taking turns after this long


def timed(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def report(case: str, ours: Sequence[float], peer: Sequence[float]) -> None:
    cells = [f"{statistics.median(times):.3g} ({min(times):.3g} to {max(times):.3g})" for times in (ours, peer)]
    print(f"| {case} | {' | '.join(cells)} | {statistics.median(peer) / statistics.median(ours):.1f}x |", flush=True)


def ask_chain(chain: Any, records: Sequence[Record]) -> Any:
    return chain([Image.open(record.image or "").convert("RGB") for record in records], [r.question for r in records])


def compare_single(records: Iterator[Record], explain: Any, chain: Any, photos: int, stock: Any) -> None:
    new, again, peer, stock_peer = [], [], [], []
    for record, other in pairwise(islice(records, photos + 1)):
        new.append(timed(explain, record.image, record.question))
        again.append(timed(explain, record.image, other.question))
        peer.append(timed(ask_chain, chain, [record]))
        if stock and sum(stock_peer) < STOCK_SECONDS:
            stock_peer.append(timed(ask_chain, stock, [record]))
    report("One question on a new photo", new, peer)
    report("Another question on the same photo", again, peer)
    if stock:
        report("A new photo, beside the stock chain", new, stock_peer)


def compare_batches(records: Iterator[Record], explain: Any, chain: Any, size: int, rounds: int) -> None:
    ours, peer = [], []
    for _ in range(rounds):
        batch = list(islice(records, size))
        ours.append(timed(explain, [r.image for r in batch], [r.question for r in batch]) / len(batch))
        peer.append(timed(ask_chain, chain, batch) / len(batch))
    report(f"A record, the chain in batches of {size}", ours, peer)


def compare_optimum(args: argparse.Namespace, records: Iterator[Record], explain: Any) -> None:
    command = [args.optimum_python, Path(__file__).with_name("optimum_chain.py"), args.peer, args.peer_dtype]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def ask(record: Record) -> str:
            print(json.dumps([record.image, record.question]), file=worker.stdin, flush=True)
            return next(line for line in worker.stdout if line.startswith("result"))

        ask(next(records))
        turns = [(timed(explain, r.image, r.question), timed(ask, r)) for r in islice(records, args.photos)]
    report("A new photo, beside the chain on optimum-intel", *zip(*turns, strict=True))


def compare_in_process(args: argparse.Namespace, records: Iterator[Record]) -> None:
    chain_class = runpy.run_path(args.peer)["Chain"]
    explain, chain = load_pipeline(args.model), chain_class(dtype=args.peer_dtype)
    warm_up = next(records)
    explain(warm_up.image, warm_up.question)
    ask_chain(chain, [warm_up])
    if "single" in args.cases:
        compare_single(records, explain, chain, args.photos, chain_class(stock=True) if "stock" in args.cases else None)
    for size in args.peer_batch_sizes if "batch" in args.cases else ():
        compare_batches(records, explain, chain, size, args.rounds)
    if args.optimum_python:
        compare_optimum(args, records, explain)


def model_flag(args: argparse.Namespace) -> list[str]:
    return ["--model", args.model] if args.model else []


def compare_processes(args: argparse.Namespace, record: Record) -> None:
    ask = [*EVQA, "ask", record.image, record.question, *model_flag(args)]
    run(ask)  # a first run builds the runtime
    with tempfile.TemporaryDirectory() as scratch:
        chain = [
            sys.executable,
            args.peer,
            args.records,
            Path(scratch, "out"),
            "--limit",
            1,
            "--dtype",
            args.peer_dtype,
        ]
        ours, peer = zip(*((run(ask), run(chain)) for _ in range(args.rounds)), strict=True)
    report("A whole process", [r.seconds for r in ours], [r.seconds for r in peer])
    report("Its peak memory, GB", [r.gigabytes for r in ours], [r.gigabytes for r in peer])
    for name, flags in (("--help", ["--help"]), ("A usage error", ["predict"])):
        print(f"| {name} | {statistics.median(run([*EVQA, *flags], False).seconds for _ in range(5)):.2f} | | |")


def measure_memory(args: argparse.Namespace) -> None:
    """The file's records, and then their questions about other photos."""
    own = read_records(args.records).records
    for count in (200, 2_000):
        pairs = [(own[i % len(own)], own[(i + i // len(own)) % len(own)]) for i in range(count)]
        made = [replace(record, id=str(i), question=other.question) for i, (record, other) in enumerate(pairs)]
        with tempfile.TemporaryDirectory() as scratch:
            write_records(made, file := Path(scratch, "records.jsonl"))
            done = run([*EVQA, "predict", file, "--out", Path(scratch, "out.jsonl"), *model_flag(args)])
        print(f"| evqa predict, {count:,} records | {done.seconds:.0f} s, {done.gigabytes:.2f} GB | | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer")
    parser.add_argument("records")
    parser.add_argument("--model")
    parser.add_argument("--cases", nargs="+", default=["single", "batch", "process"])
    parser.add_argument("--peer-dtype", default="float32", help="the chain's fastest on this processor")
    parser.add_argument("--peer-batch-sizes", type=int, nargs="+", default=[8])
    parser.add_argument("--optimum-python", help="the Python of an environment for optimum_chain.py")
    parser.add_argument("--photos", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    records = list({record.image: record for record in read_records(args.records).records}.values())
    print(HEADER)
    if "process" in args.cases:
        compare_processes(args, records[0])
    if "memory" in args.cases:
        measure_memory(args)
    if {"single", "batch"} & set(args.cases):
        compare_in_process(args, iter(records))


if __name__ == "__main__":
    main()
