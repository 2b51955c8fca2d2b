"""Things that a photo can be taken not to hold, from what people said of it."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

from processing.tagger_evqa import PhraseTagger

from .words import FEMALE, MALE, NEUTRAL_PEOPLE, TAKEN_FOR_GRANTED, is_in, singular

TRIES = 12
SYNONYM_LIKENESS = 0.42  # of word vectors


def head(phrase: str) -> str:
    return singular(phrase.split()[-1])


class AbsentThings:
    """Draws a thing that goes with the photo's scene elsewhere, and that nobody mentioned here, by any like name."""

    def __init__(self, mentions: Mapping[Path, Iterable[str]], said: Mapping[Path, str], tagger: PhraseTagger) -> None:
        """`mentions` are each photo's phrases, and `said` is all the text about it."""
        self.mentions = {photo: sorted(set(phrases)) for photo, phrases in mentions.items()}
        self.words = {photo: {singular(word.strip(".,?")) for word in text.split()} for photo, text in said.items()}
        self.photos_with: dict[str, list[Path]] = defaultdict(list)
        for photo, phrases in self.mentions.items():
            for noun in sorted(set(map(head, phrases))):
                self.photos_with[noun].append(photo)
        nouns = list(self.photos_with)
        vectors = tagger.word_vectors(tagger.split(nouns))[0][:, 1]  # each one's first piece
        self.vectors = dict(zip(nouns, torch.nn.functional.normalize(vectors), strict=True))

    def draw(self, photo: Path, generator: random.Random) -> str | None:
        own = self.mentions.get(photo)
        if not own:
            return None
        named = torch.stack([self.vectors[head(phrase)] for phrase in own])
        for _ in range(TRIES):
            other = generator.choice(self.photos_with[head(generator.choice(own))])
            phrase = generator.choice(self.mentions[other])
            noun = head(phrase)
            is_doubtful = is_in(phrase.split()[-1], TAKEN_FOR_GRANTED | MALE | FEMALE | NEUTRAL_PEOPLE)
            if not (is_doubtful or noun in self.words[photo] or (named @ self.vectors[noun]).max() > SYNONYM_LIKENESS):
                return phrase
        return None
