import random
import shutil

import numpy as np
import pytest

from evaluate_evqa import System, java_metrics, score_systems
from evaluate_evqa.overlap import bleu4, ngram_statistics, rouge_l
from evaluate_evqa.ptb import tokenize
from processing.records import Record

pytest.importorskip("pycocoevalcap")
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="the reference programs need Java")

# A prediction, then its references.
PUNCTUATED = [
    ["The man's dog isn't wet, but it's cold.", "The man's dog is wet; it isn't cold!", "A dog (brown) can't swim."],
    ["They're at St. Mary's at 10:30 a.m. today", "They are at St. Mary's, and it's 3 o'clock.", "You cannot tell..."],
    ['A sign says "STOP" -- in red/white.', "A black-and-white sign says “Stop”.", "It's a U.S. sign for AT&T"],
    ["It costs $1,000.50, or 20% more", "The kids' 2.5-inch toy costs $5", "I don’t think we'll pay #1 prices?!"],
    ["a café in the 1950s", "a café in the 1950s", "he's gonna eat mac & cheese at a café"],
    ["a puppy is running beside the automobile", "a dog runs next to the car"],
    ["", "nothing was predicted for this one"],
]


def reference_scores(predictions, references):
    return [
        Bleu(4).compute_score(references, predictions, verbose=0)[0][3],
        Rouge().compute_score(references, predictions)[0],
        Cider().compute_score(references, predictions)[0],
    ]


@needs_java
def test_punctuated_text_scores_as_in_pycocoevalcap_unfiltered_and_filtered():
    tokenized = PTBTokenizer().tokenize({i: [{"caption": text} for text in row] for i, row in enumerate(PUNCTUATED)})
    assert [[" ".join(tokenize(text)) for text in row] for row in PUNCTUATED] == list(tokenized.values())

    right = [0, 2, 4, 5]
    records = [Record(str(i), "?", answers=["yes"], rationales=row[1:]) for i, row in enumerate(PUNCTUATED)]
    results = {
        str(i): {"answer": "yes" if i in right else "no", "rationale": row[0]} for i, row in enumerate(PUNCTUATED)
    }
    [summary] = score_systems(records, [System("system", results)], resamples=10)
    reference_meteor = Meteor()
    for scores, kept in [(summary, tokenized), (summary["filtered"], right)]:
        predictions, references = {i: tokenized[i][:1] for i in kept}, {i: tokenized[i][1:] for i in kept}
        expected = [
            *reference_scores(predictions, references),
            reference_meteor.compute_score(references, predictions)[0],
        ]
        assert [scores[key] / 100 for key in ("bleu4", "rouge_l", "cider", "meteor")] == pytest.approx(
            expected, abs=1e-9
        )


@pytest.mark.parametrize(("seed", "longest"), [(0, 2), (1, 6), (2, 15), (3, 90)])
def test_random_sentences_score_as_in_pycocoevalcap(seed, longest):
    rng = random.Random(seed)
    predictions = [rng.choices("abcde", k=rng.randint(0, longest)) for _ in range(40)]
    references = [
        [rng.choices("abcdf", k=rng.randint(1, longest)) for _ in range(rng.randint(1, 4))] for _ in range(40)
    ]
    counts, cider = ngram_statistics(predictions, references)
    rouge = np.mean([rouge_l(*pair) for pair in zip(predictions, references, strict=True)])
    expected = reference_scores(
        {i: [" ".join(tokens)] for i, tokens in enumerate(predictions)},
        {i: [" ".join(tokens) for tokens in group] for i, group in enumerate(references)},
    )
    assert [bleu4(counts.sum(axis=0)), rouge, cider.mean()] == pytest.approx(expected, abs=1e-9)


def test_sentences_without_words_score_zero():
    counts, cider = ngram_statistics([[], []], [[[]], [[]]])
    assert bleu4(counts.sum(axis=0)) == cider.sum() == rouge_l([], [[]]) == 0
    assert java_metrics.meteor(np.zeros(java_metrics.METEOR_COLUMNS)) == 0
