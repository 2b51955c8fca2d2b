"""What the decoder reads, as token ids.

A row is `prefix | [findings] question prompt_end [answer end_token rationale_cue] rationale end_token`. The prefix
holds the photo and depends on nothing else, so rows about one photo share it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mode

from transformers import PreTrainedTokenizerBase

from .limits_evqa import check_text
from .spelling_evqa import as_sentence, from_sentence
from .targets_evqa import TaughtRow
from .tokens_evqa import reply_tokens, template_ids, text_ids


@dataclass(eq=False, repr=False)
class Prompts:
    """
    Args:
        prompt_start: The chat template up to the user's text.
        photo_start: The same in a turn that has a photo, with the backbone's placeholder for it.
        prompt_end: From the user's text to the reply.
        rationale_cue: From the answer's `end_token` to the rationale.
        add_special_tokens: Whether the tokenizer opens a prompt with tokens of its own.
        answer_labels: Moves the answer out of the text, to a classifier over these.
        answer_spellings: How taught answers are written, by their lower case.
    """

    tokenizer: PreTrainedTokenizerBase
    prompt_start: str
    photo_start: str
    prompt_end: str
    rationale_cue: str
    end_token: str
    add_special_tokens: bool = False
    max_rationale_tokens: int = 96
    max_tokens: int = 8192
    answer_labels: list[str] = field(default_factory=list)
    answer_spellings: dict[str, str] = field(default_factory=dict)

    @property
    def end_token_id(self) -> int:
        return self.tokenizer.convert_tokens_to_ids(self.end_token)

    def opening_ids(self, has_photo: bool) -> tuple[list[int], list[int]]:
        """The template before the user's text, cut after its last control token, which no text can merge with."""
        ids = template_ids(
            self.tokenizer, self.photo_start if has_photo else self.prompt_start, self.add_special_tokens
        )
        controls = self.tokenizer.added_tokens_decoder
        cut = 1 + max((place for place, token in enumerate(ids) if token in controls), default=0)
        return ids[:cut], ids[cut:]

    def prompt_ids(self, question: str, findings: str | None = None, has_photo: bool = True) -> list[int]:
        """From the end of the prefix to the reply."""
        text = check_text(question)
        if findings:
            text = f"{check_text(findings, 'findings')}\n{text}"
        prefix, lead = self.opening_ids(has_photo)
        as_text = text_ids(self.tokenizer, text)
        if as_text == template_ids(self.tokenizer, text):
            # In one piece, since tokens can span the joins.
            whole = (self.photo_start if has_photo else self.prompt_start) + text + self.prompt_end
            ids = template_ids(self.tokenizer, whole, self.add_special_tokens)[len(prefix) :]
        else:  # it spells a control token, which must stay text
            ids = lead + as_text + template_ids(self.tokenizer, self.prompt_end)
        if (excess := len(ids) + 2 * self.max_rationale_tokens - self.max_tokens) > 0:
            raise ValueError(f"the question is {excess} tokens too long for this model's decoder")
        return ids

    def cue_ids(self) -> list[int]:
        """From the answer to the rationale."""
        return [] if self.answer_labels else template_ids(self.tokenizer, self.end_token + self.rationale_cue)

    def answer_ids(self, answer: str) -> list[int]:
        """Token ids, or the classifier's one label id."""
        answer = check_text(answer, "answer")
        if not self.answer_labels:
            return reply_tokens(self.tokenizer, self.prompt_end, as_sentence(answer))[0]
        if answer.lower() not in self.answer_labels:
            raise ValueError(f"{answer!r} is not one of the {len(self.answer_labels)} answers of this classifier")
        return [self.answer_labels.index(answer.lower())]

    def rationale_tokens(self, rationale: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Its token ids, as they follow the cue, and each one's span in it."""
        return reply_tokens(self.tokenizer, self.prompt_end + self.rationale_cue, rationale)

    def taught_row(self, prompt: list[int], votes: Sequence[str], rationale: str | None, has_photo: bool) -> TaughtRow:
        row, answer = TaughtRow(), mode(votes) if votes else None
        row.add(prompt, "prompt")
        if answer is not None and not self.answer_labels:
            # Without its photo an answer is only context: a loss on it would teach guessing.
            row.add([*self.answer_ids(answer), self.end_token_id], "answer", is_taught=has_photo)
        if rationale:
            rationale = check_text(rationale, "rationale")
            ids, spans = self.rationale_tokens(rationale)
            row.add(self.cue_ids()[1:], "cue")
            row.add_rationale(rationale, ids[: self.max_rationale_tokens], spans[: self.max_rationale_tokens], answer)
            row.add([self.end_token_id], "rationale", is_taught=True)
        return row

    def decode_answer(self, ids: Sequence[int]) -> str:
        answer = self.answer_labels[ids[0]] if self.answer_labels else from_sentence(self.decode_rationale(ids))
        return self.answer_spellings.get(answer, answer)

    def decode_rationale(self, ids: Sequence[int]) -> str:
        return " ".join(self.tokenizer.decode(ids, skip_special_tokens=True).split())
