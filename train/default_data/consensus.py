"""Choose, for each question, the rationale that its annotators and those of like questions most agree on."""

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from processing.lexicon_evqa import ABSTRACT_NOUNS, FUNCTION_WORDS
from processing.records import Record

from ..data import main_answer

LIKE_QUESTIONS = 25
LIKE_SENTENCES = 10
PEOPLE = {"he": "man boy player person", "she": "woman girl player person", "they": "people men women children"}
ANIMALS = ["cat", "dog", "horse", "bear", "bird", "cow", "elephant", "giraffe", "zebra", "animal", "baby", "child"]


def tidy(rationale: str) -> str:
    """As results read: one clause that follows "because", in lower case, with no full stop."""
    text = " ".join(rationale.lower().split()).rstrip(" .!")
    return re.sub(r"^(because|(yes|no),?) ", "", text)


def content_words(text: str) -> set[str]:
    words = set(re.findall(r"[a-z0-9]{2,}", text.lower())) - FUNCTION_WORDS - ABSTRACT_NOUNS
    return {re.sub(r"(.)\1$|e$", r"\1", re.sub(r"(?<=\w{3})(ing|ed|es|s)$", "", word)) for word in words}


def restates(rationale: str, record: Record) -> bool:
    return content_words(rationale) <= content_words(f"{record.question} {main_answer(record)}")


def name_subject(rationale: str, question: str) -> str:
    """ "he is" becomes "the man is", since a noun can be boxed and a pronoun cannot."""
    pronoun, _, rest = rationale.partition(" ")
    nouns = PEOPLE.get(pronoun, "").split()
    animals = ANIMALS if pronoun in ("he", "she") else []
    named = [noun for noun in nouns + animals if re.search(rf"\b{noun}\b", question.lower())]
    noun = next(iter(named if pronoun == "they" else named + nouns), None)
    return f"the {noun} {rest}" if noun else rationale


class Consensus:
    """Similarity is CIDEr's: the mean cosine of TF-IDF vectors over n-grams of one to four words."""

    def __init__(self, records: Sequence[Record], bare_rationales: Sequence[str]) -> None:
        self.records = records
        own = [tidy(text) for record in records for text in record.rationales]
        self.sentences = own + [tidy(text) for text in bare_rationales]
        self.owners = np.repeat(np.arange(len(records)), [len(record.rationales) for record in records])
        self.lengths = np.array([len(sentence.split()) for sentence in self.sentences])
        orders = [TfidfVectorizer(ngram_range=(n, n), token_pattern=r"\w+") for n in range(1, 5)]
        self.vectors = sparse.hstack([order.fit_transform(self.sentences) for order in orders]).tocsr() / 2
        self.transposed = self.vectors.T.tocsr()
        questions = [" ".join(content_words(record.question)) for record in records]
        self.questions = TfidfVectorizer().fit_transform(questions)
        self.answers = np.array([main_answer(record) for record in records])

    def ranked(self, index: int, own_only: bool = False) -> list[str]:
        """The rationales that could serve record `index`, best first, without those that only restate it."""
        record, own = self.records[index], np.flatnonzero(self.owners == index)
        alike = (self.questions @ self.questions[index].T).toarray()[:, 0]
        # "yes" says little, so there the questions must match; "tennis" says most of it.
        alike = alike**3 if self.answers[index] in ("yes", "no") else 0.4 + 0.6 * alike
        alike *= self.answers == self.answers[index]
        alike[np.argsort(-alike)[LIKE_QUESTIONS:]] = 0
        weights = np.zeros(len(self.sentences))
        weights[: len(self.owners)] = (alike * (alike > 0.2))[self.owners]
        for similarities in (self.vectors[own] @ self.transposed).toarray():
            nearest = np.argpartition(-similarities, LIKE_SENTENCES)[:LIKE_SENTENCES]
            weights[nearest] += similarities[nearest] ** 2
        weights[own] = max(1, weights.sum() / 8 / len(own))
        voters = np.flatnonzero(weights)
        options = own if own_only else voters[weights[voters] >= 0.2]
        agreement = (self.vectors[options] @ self.vectors[voters].T).toarray()
        agreement *= np.exp(-((self.lengths[options, None] - self.lengths[voters]) ** 2) / 72)
        agreement[options[:, None] == voters] = 0.35  # a sentence's vote for itself counts as a close paraphrase's
        ordered = dict.fromkeys(self.sentences[i] for i in options[np.argsort(-agreement @ weights[voters])])
        return [text for text in ordered if not restates(text, record)]
