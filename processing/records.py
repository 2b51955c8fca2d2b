"""The one record type that every data set layout is read into."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict


class Evidence(TypedDict):
    """A box on a phrase: `[x0, y0, x1, y1]` in pixels of the upright photo. `span` indexes the rationale."""

    phrase: str
    box: list[float]
    span: NotRequired[list[int]]
    score: NotRequired[float]


@dataclass(slots=True)
class Record:
    """A question about a photo, with whatever references its data set has."""

    id: str
    question: str
    image: str | None = None  # an absolute path or a URL; None where the photo is absent and not required
    image_name: str = ""  # as the data file wrote it, so that outputs carry no local paths
    answers: list[str] = field(default_factory=list)  # one for each annotator
    rationales: list[str] = field(default_factory=list)
    evidence: list[Evidence] | None = None  # for rationales[0]. None: not annotated; []: nothing should be boxed
    source: str = ""  # the data file, for messages
    layout: str = ""  # "a-okvqa", "vqa-x", "gqa-rex"...: decides the scoring protocol
    answer_type: str | None = None  # VQA's "yes/no", "number" or "other"
    answer_scores: dict[str, float] | None = None  # e-ViL's soft labels
    choices: list[str] = field(default_factory=list)
    correct_choice: str | None = None
    difficult: bool = False  # A-OKVQA leaves these out of direct-answer accuracy

    def to_json(self) -> dict[str, Any]:
        """This project's JSON Lines form, without empty fields. `image` is the name that the data file gave."""
        fields = {
            "id": self.id,
            "image": self.image_name,
            "question": self.question,
            "answers": self.answers,
            "rationales": self.rationales,
            "answer_type": self.answer_type,
            "answer_scores": self.answer_scores,
            "choices": self.choices,
            "correct_choice": self.correct_choice,
            "difficult": self.difficult,
            "layout": self.layout if self.layout != "evqa" else None,
        }
        row = {name: value for name, value in fields.items() if value}
        return row if self.evidence is None else {**row, "evidence": self.evidence}
