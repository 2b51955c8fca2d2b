"""CPU time of BLEU, ROUGE-L and CIDEr, ours against pycocoevalcap's, tokenising included. Needs Java.

python benchmarks/metric_speed.py DATA [--sizes 2000 20000]

DATA needs two or more rationales a record: the first plays the prediction, and the rest its references. Records are
repeated if there are too few. The time of Java's child process is counted where the system reports it.
"""

import argparse
import os
from collections.abc import Callable
from itertools import cycle, islice

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from evaluate_evqa import overlap, ptb
from processing.readers import read_records


def ours(groups: list[list[str]]) -> list[float]:
    ptb._split_chunk.cache_clear()  # so that a size gains nothing from the one before it
    predictions = [ptb.tokenize(group[0]) for group in groups]
    references = [[ptb.tokenize(text) for text in group[1:]] for group in groups]
    counts, cider = overlap.ngram_statistics(predictions, references)
    rouge = np.mean([overlap.rouge_l(*pair) for pair in zip(predictions, references, strict=True)])
    return [overlap.bleu4(counts.sum(axis=0)), float(rouge), cider.mean()]


def theirs(groups: list[list[str]]) -> list[float]:
    captions = {index: [{"caption": " ".join(text.split())} for text in group] for index, group in enumerate(groups)}
    tokenized = PTBTokenizer().tokenize(captions)  # one Java start rather than its usual two
    pair = {key: texts[1:] for key, texts in tokenized.items()}, {key: texts[:1] for key, texts in tokenized.items()}
    return [
        Bleu(4).compute_score(*pair, verbose=0)[0][3],
        Rouge().compute_score(*pair)[0],
        Cider().compute_score(*pair)[0],
    ]


def measure(scorer: Callable[[list[list[str]]], list[float]], groups: list[list[str]]) -> float:
    start = sum(os.times()[:4])
    bleu, rouge, cider = (100 * score for score in scorer(groups))
    seconds = sum(os.times()[:4]) - start
    print(f"{len(groups):>7,} {scorer.__name__:<6} {seconds:6.2f} s  B {bleu:.3f}  R {rouge:.3f}  C {cider:.3f}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000, 20_000])
    args = parser.parse_args()
    records = read_records(args.data, photos="ignored").records
    available = [record.rationales for record in records if len(record.rationales) > 1]
    if not available:
        parser.error(f"no record of {args.data} has two rationales")
    for size in args.sizes:
        groups = list(islice(cycle(available), size))
        print(f"        {measure(theirs, groups) / measure(ours, groups):.1f} times as fast")


if __name__ == "__main__":
    main()
