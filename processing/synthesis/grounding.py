"""Choosing the annotated boxes that a sentence is about."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..records import Evidence
from .coco import AnnotatedObject
from .mentions import find_mentions, label_key, tag

if TYPE_CHECKING:
    from ..tagger_evqa import Phrase

# Beside the largest of its kind, a smaller object is background, which sentences seldom mean.
MIN_AREA_SHARE = 0.1


def evidence_for(sentence: str, objects: Iterable[AnnotatedObject]) -> list[Evidence]:
    """Boxes for the phrases of `sentence`, from one photo's annotations, with spans into the sentence."""
    return [evidence for evidence, _ in match_objects(sentence, objects)]


def match_objects(
    sentence: str, objects: Iterable[AnnotatedObject], phrases: Sequence["Phrase"] | None = None
) -> list[tuple[Evidence, AnnotatedObject]]:
    """A singular takes the largest box that is still free, "two" the two largest, and a plural all the large ones.

    Pass the sentence's `phrases` where many sentences were tagged at once, which is faster.
    """
    phrases = next(tag([sentence])) if phrases is None else phrases
    ranked = [(label_key(thing.label), thing) for thing in sorted(objects, key=lambda thing: -thing.area)]
    matches: list[tuple[Evidence, AnnotatedObject]] = []
    named: set[tuple[str, ...]] = set()
    mentions = find_mentions(sentence, phrases, frozenset(label for label, _ in ranked))
    for mention in sorted(mentions, key=lambda mention: mention.count is None):  # open plurals take what is left
        phrase = sentence[mention.start : mention.end]
        if mention.is_definite and tuple(phrase.casefold().split()) in named:  # "the man", after "a tall man"
            continue
        named |= {mention.term, tuple(phrase.casefold().split())}
        of_kind = [thing for label, thing in ranked if label in mention.labels]
        free = [thing for thing in of_kind if not any(thing is taken for _, taken in matches)]
        large = [thing for thing in free if thing.area >= MIN_AREA_SHARE * of_kind[0].area]
        chosen = large if mention.count is None else (free if mention.count > 1 else large)[: mention.count]
        span = [mention.start, mention.end]
        matches += [(Evidence(phrase=phrase, span=list(span), box=list(thing.box)), thing) for thing in chosen]
    return sorted(matches, key=lambda match: match[0]["span"])
