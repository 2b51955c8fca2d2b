"""The one record type that every data set layout is read into."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

ANSWER_KINDS = ("votes", "alternatives")
VOTES_A_QUESTION = 10  # in VQA and the sets made from it


def most_frequent(answers: Iterable[str]) -> str | None:
    """The first of those that tie, and so the first of a list of alternatives. None if there are none."""
    counts = Counter(answers)
    return max(counts, key=counts.__getitem__, default=None)


class Evidence(TypedDict):
    """A box on a phrase: `[x0, y0, x1, y1]` in pixels of the upright photo. `span` indexes the rationale."""

    phrase: str
    box: list[float]
    span: NotRequired[list[int]]
    score: NotRequired[float]


@dataclass(slots=True)
class Record:
    """A question about a photo, with whatever references its data set has.

    A phrase has one of three labels. It is boxed if `evidence` has it. It is known to be absent if `absent` has it, or
    if `evidence` is `[]`, which says that nothing the rationale names is there. Any other phrase is not labelled.
    """

    id: str
    question: str
    image: str | None = None  # an absolute path or a URL; None where the photo is absent and not required
    image_name: str = ""  # as the data file wrote it, so that outputs carry no local paths
    answers: list[str] = field(default_factory=list)  # annotators' votes, or alternatives: see `has_alternatives`
    rationales: list[str] = field(default_factory=list)
    evidence: list[Evidence] | None = None  # for rationales[0]
    source: str = ""  # the data file, for messages
    layout: str = ""  # "a-okvqa", "vqa-x", "gqa-rex"...: decides the scoring protocol
    answer_type: str | None = None  # VQA's "yes/no", "number" or "other"
    answer_scores: dict[str, float] | None = None  # e-ViL's soft labels; empty where no answer earns credit
    choices: list[str] = field(default_factory=list)
    correct_choice: str | None = None
    difficult: bool = False  # A-OKVQA leaves these out of direct-answer accuracy
    absent: list[str] = field(default_factory=list)  # phrases known not to be in the photo
    answers_are: str | None = None  # one of ANSWER_KINDS, where the user has said which
    given_answer: str | None = None  # an answer for the model to explain, in place of its own
    candidates: list[str] = field(default_factory=list)  # answers for the model to choose among

    @property
    def has_alternatives(self) -> bool:
        """Whether each of several `answers` is wholly right. Otherwise each is one annotator's vote."""
        if len(self.answers) < 2:
            return False
        if self.answers_are:
            return self.answers_are == "alternatives"
        is_own_data = self.layout in ("", "evqa")
        return is_own_data and len(set(self.answers)) == len(self.answers) < VOTES_A_QUESTION

    @property
    def votes(self) -> list[str]:
        """The answers as training reads them. Three votes earn full credit, so each alternative gets three."""
        return self.answers * 3 if self.has_alternatives else self.answers

    def to_json(self) -> dict[str, Any]:
        """This project's JSON Lines form, without empty fields. `image` is the name that the data file gave."""
        fields = {
            "id": self.id,
            "image": self.image_name,
            "question": self.question,
            "answers": self.answers,
            "answers_are": self.answers_are,
            "rationales": self.rationales,
            "absent": self.absent,
            "given_answer": self.given_answer,
            "candidates": self.candidates,
            "answer_type": self.answer_type,
            "choices": self.choices,
            "correct_choice": self.correct_choice,
            "difficult": self.difficult,
            "layout": self.layout if self.layout != "evqa" else None,
        }
        row = {name: value for name, value in fields.items() if value}
        labels = {"answer_scores": self.answer_scores, "evidence": self.evidence}  # empty, these still say something
        return row | {name: value for name, value in labels.items() if value is not None}
