"""Whether a photo bears out a sentence, from the grounder's verdicts and the model's own yes or no."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

# One very sure verdict says no more than a sure one. A sentence that names nothing counts as the highest.
LOWEST_LOG_ODDS, HIGHEST_LOG_ODDS = -5.0, 3.0
DOUBTFUL_LOG_ODDS = 0.5  # above it, a false sentence is not put down to that thing's absence
ABSENT_LOG_ODDS = -2.0  # below it, a thing is unsupported whatever the model says of the sentence
ASSURED_SUPPORT = 0.85  # from here up, the other beams are not worth checking
CHECK_OPENING = "Is this true of the photo: "
LONGEST_ASKED = 1_900  # characters, which leaves the question within the limit of 2,000


def check_question(sentence: str) -> str:
    return f"{CHECK_OPENING}{sentence[:LONGEST_ASKED].rstrip('. ')}?"


def logistic(weights: Sequence[float], *features: float) -> float:
    """`weights` are one for each feature, and then the intercept."""
    total = sum(weight * value for weight, value in zip(weights, [*features, 1.0], strict=True))
    return float(torch.tensor(total).sigmoid())


def lowered(score: float, support: float, penalty: float) -> float:
    """An answer's score, less sure for a rationale that is more likely false than true."""
    if support >= 0.5 or not penalty:
        return score
    return logistic([1.0, penalty, 0.0], *torch.tensor([score, support]).logit(eps=1e-6).tolist())


@dataclass(frozen=True)
class Check:
    """
    Args:
        sightings: The grounder's, one for each phrase of the sentence.
        agreement: The model's log-odds of "yes" against "no", asked whether the sentence is true.
        config: The model's, for `support_weights` and `support_threshold`.
        is_disputed: Whether it was written for a given answer that the model itself rejects.
    """

    sentence: str
    sightings: Sequence[Any]
    agreement: float
    config: Any
    is_disputed: bool = False

    @property
    def weakest(self) -> float:
        """The log-odds that the sentence's least likely thing is there."""
        return max(min([HIGHEST_LOG_ODDS, *(one.log_odds for one in self.sightings)]), LOWEST_LOG_ODDS)

    @property
    def support(self) -> float:
        return logistic(self.config.support_weights, self.agreement, self.weakest)

    @property
    def doubted(self) -> list[Any]:
        """The sightings of things that the sentence claims and the photo seems to lack."""
        limit = DOUBTFUL_LOG_ODDS if self.support < self.config.support_threshold else ABSENT_LOG_ODDS
        return [one for one in self.sightings if one.log_odds < limit]

    @property
    def unsupported(self) -> list[dict[str, Any]]:
        """Those things; or the whole sentence, where its things are there and what it says of them seems false."""
        spans = [[one.phrase.start, one.phrase.end] for one in self.doubted]
        if not spans and self.sentence and (self.is_disputed or self.support < self.config.support_threshold):
            spans = [[0, len(self.sentence)]]
        return [{"phrase": self.sentence[start:end], "span": [start, end]} for start, end in spans]

    def evidence(self, threshold: float) -> list[dict[str, Any]]:
        """A doubted thing gets no box, unless a threshold of 0 asks for every phrase's best."""
        doubted = [one.phrase for one in self.doubted] if threshold > 0 else []
        return [item for one in self.sightings if one.phrase not in doubted for item in one.evidence(threshold)]


def agreements(model: Any, processor: Any, index: list[int], prefixes: Any, sentences: Sequence[str]) -> list[float]:
    """The model's log-odds of "yes" against "no" for each sentence; 0 from a classifier, which cannot be asked."""
    if processor.answer_labels:
        return [0.0] * len(sentences)
    text = processor.encode_text([check_question(sentence) for sentence in sentences], index)
    inputs = {name: ids.to(model.device) for name, ids in text.items()} | {"prefixes": prefixes}
    yes, no = processor.answer_ids("yes"), processor.answer_ids("no")
    if yes[0] == no[0]:  # a tokenizer that opens both with a bare space
        scored = model.generate(**inputs, candidates=[[yes, no]] * len(sentences), explain=False)
        return [first - second for first, second in scored.candidate_log_probs]
    logits = model(**inputs).logits.float()
    return (logits[:, yes[0]] - logits[:, no[0]]).tolist()


def best_supported(
    check: Callable[[Sequence[Any], Sequence[str]], list[Check]],
    photos: Sequence[Any],
    beams: Sequence[Sequence[str]],
) -> list[Check]:
    """For each photo its likeliest sentence, or where that is in doubt, the one that the photo bears out best."""
    chosen = check(photos, [own[0] for own in beams])
    doubtful = [row for row, one in enumerate(chosen) if one.unsupported or one.support < ASSURED_SUPPORT]
    others = [(row, text) for row in doubtful for text in dict.fromkeys(beams[row]) if text and text != beams[row][0]]
    if others:
        checked = check([photos[row] for row, _ in others], [text for _, text in others])
        for (row, _), other in zip(others, checked, strict=True):
            chosen[row] = max(chosen[row], other, key=lambda one: (not one.unsupported, one.support))
    return chosen
