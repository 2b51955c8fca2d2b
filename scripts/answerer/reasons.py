"""People's rationales, kept only where they give a reason that can be seen in their own photo."""

import re
from collections.abc import Callable, Collection, Sequence

from processing.labels_evqa import find_words
from processing.sightings_evqa import Sighting

from .built import as_reason

LONGEST = 16  # words
LEAST_PRESENCE = 0.25
# A-OKVQA's writers saw multiple choices, and often speak of those.
NOT_A_REASON = re.compile(
    r"\b(options?|answers?|choices?|question|google|search|i|you|probably|likely)\b|\. ", re.IGNORECASE
)
FILLERS = frozenset("a an the is are it this that they there he she in of on to be has have s shown".split())  # noqa: SIM905


def _content(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z]+", text.lower()) if word not in FILLERS}


def visible_reasons(
    question: str,
    answer: str,
    rationales: Sequence[str],
    missing: Collection[str],
    look: Callable[[str], list[Sighting]],
) -> list[str]:
    """Best first. `missing` are the COCO categories that the photo lacks, and `look` is the grounder on that photo."""
    kept = []
    for rationale in dict.fromkeys(as_reason(" ".join(text.split())) for text in rationales):
        is_restatement = not _content(rationale) - _content(question) - _content(answer)
        if is_restatement or len(rationale.split()) > LONGEST or NOT_A_REASON.search(rationale):
            continue
        sightings = look(rationale)
        names_missing = any(
            find_words(name, one.phrase.text[-len(name) - 1 :]) for one in sightings for name in missing
        )
        if not names_missing and all(one.presence >= LEAST_PRESENCE for one in sightings):
            kept.append(rationale)
    others = set().union(*map(_content, rationales))

    def agreement(rationale: str) -> float:
        return sum(len(_content(rationale) & _content(other)) for other in rationales) / max(len(others), 1)

    return sorted(kept, key=agreement, reverse=True)
