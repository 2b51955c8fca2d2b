"""BLEU-4, ROUGE-L and CIDEr-D over tokenised sentences, equal to coco-caption's and computed in whole arrays."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

Tokens = list[str]
MAX_ORDER = 4
ROUGE_BETA = 1.2
CIDER_SIGMA = 6.0


class _Counts(NamedTuple):
    """One row for each distinct n-gram of each sentence."""

    sentence: np.ndarray
    gram: np.ndarray
    times: np.ndarray


def _count_ngrams(sentences: Sequence[Tokens]) -> Iterator[tuple[_Counts, int]]:
    """For each order, the counts and a bound on the n-gram ids."""
    vocabulary: dict[str, int] = defaultdict(count().__next__)
    words = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(sentences)), dtype=np.int64)
    lengths = np.array([len(sentence) for sentence in sentences])
    owners = np.repeat(np.arange(len(sentences)), lengths)
    starts, grams = np.arange(len(words)), words
    remaining = np.cumsum(lengths)[owners] - starts
    for extra in range(MAX_ORDER):
        if extra:
            fits = remaining[starts] > extra
            starts = starts[fits]
            grams = np.unique(grams[fits] * len(vocabulary) + words[starts + extra], return_inverse=True)[1]
        bound = int(grams.max(initial=0)) + 1
        keys, times = np.unique(owners[starts] * bound + grams, return_counts=True)
        yield _Counts(keys // bound, keys % bound, times), bound


def ngram_statistics(
    predictions: Sequence[Tokens], references: Sequence[Sequence[Tokens]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each record's BLEU counts `(records, 10)`, to be summed and given to `bleu4`, and its CIDEr `(records,)`.

    CIDEr's word weights come from these references, so it needs the whole set at once.
    """
    size = len(predictions)
    sentences = [*predictions, *chain.from_iterable(references)]
    group_sizes = np.array([len(group) for group in references])
    record_of = np.concatenate([np.arange(size), np.repeat(np.arange(size), group_sizes)])
    lengths = np.array([len(sentence) for sentence in sentences])
    matched, similarity = [], np.zeros(len(sentences))

    for counts, bound in _count_ngrams(sentences):
        split = np.searchsorted(counts.sentence, size)  # rows before it are the predictions'
        keys, slot = np.unique(record_of[counts.sentence] * bound + counts.gram, return_inverse=True)
        predicted, most_in_a_reference = np.zeros((2, len(keys)), dtype=np.int64)
        predicted[slot[:split]] = counts.times[:split]
        np.maximum.at(most_in_a_reference, slot[split:], counts.times[split:])
        matched.append(np.bincount(keys // bound, np.minimum(predicted, most_in_a_reference), size))

        documents = np.bincount(keys[most_in_a_reference > 0] % bound, minlength=bound)
        weight = np.log(size / np.maximum(documents, 1))[counts.gram] ** 2
        norms = np.sqrt(np.bincount(counts.sentence, weight * counts.times**2, len(sentences)))
        clipped = np.minimum(predicted[slot], counts.times) * counts.times * weight
        scale = norms * norms[record_of]
        similarity += np.bincount(counts.sentence, clipped, len(sentences)) / np.where(scale > 0, scale, 1)

    bigrams = np.maximum(lengths - 1, 0)  # coco-caption's length penalty counts these, not words
    similarity *= np.exp(-((bigrams - bigrams[record_of]) ** 2) / (2 * CIDER_SIGMA**2))
    cider = np.bincount(record_of[size:], similarity[size:], size) * 10 / MAX_ORDER / group_sizes

    closest = [
        min((abs(len(reference) - len(prediction)), len(reference)) for reference in group)[1]
        for prediction, group in zip(predictions, references, strict=True)
    ]
    proposed = [np.maximum(lengths[:size] - extra, 0) for extra in range(MAX_ORDER)]
    return np.column_stack([*matched, *proposed, lengths[:size], closest]).astype(float), cider


def bleu4(totals: np.ndarray) -> float:
    """Corpus BLEU-4, from 0 to 1, of summed rows of `ngram_statistics`."""
    matched, proposed, (length, reference_length) = totals[:4], totals[4:8], totals[8:]
    precision = np.prod((matched + 1e-15) / (proposed + 1e-9)) ** (1 / MAX_ORDER)  # coco-caption's smoothing
    return float(precision * np.exp(min(0, 1 - (reference_length + 1e-9) / (length + 1e-15))))


def rouge_l(prediction: Tokens, references: Sequence[Tokens]) -> float:
    """The F-measure of the best precision and the best recall of the longest common subsequence, from 0 to 1."""
    positions: dict[str, int] = {}
    for index, token in enumerate(prediction):
        positions[token] = positions.get(token, 0) | 1 << index
    full = (1 << len(prediction)) - 1
    precision = recall = 0.0
    for reference in references:
        row = full  # a row of the subsequence table as bits (Hyyrö 2004): each zero is one common token
        for token in reference:
            if hits := row & positions.get(token, 0):
                row = ((row + hits) | (row - hits)) & full
        if common := len(prediction) - row.bit_count():
            precision, recall = max(precision, common / len(prediction)), max(recall, common / len(reference))
    return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision) if recall else 0.0
