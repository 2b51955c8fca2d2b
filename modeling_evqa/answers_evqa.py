"""The two ways to answer. The decoder writes the answer and then says why, or says why and a classifier answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import nn
from transformers import LogitsProcessor, LogitsProcessorList

from .configuration_evqa import EvqaConfig
from .context_evqa import Context
from .fusion_evqa import masked_mean
from .generation_evqa import Beam, beam_search, ending_log_probs, pad_rows
from .search_evqa import Search

Candidates = Sequence[Sequence[list[int]]]  # for each row, each candidate's ids; a classifier's are one label id


@dataclass
class Answer:
    ids: list[int]
    log_prob: float
    choice: int | None = None  # among the row's candidates
    candidate_log_probs: list[float] = field(default_factory=list)

    @classmethod
    def likeliest(cls, candidates: Sequence[list[int]], log_probs: list[float]) -> "Answer":
        choice = log_probs.index(max(log_probs))
        return cls(candidates[choice], log_probs[choice], choice, log_probs)

    def score(self, calibration: Sequence[float] | None) -> float:
        """Its share among several candidates, or else its probability, calibrated if there is a calibration."""
        if len(self.candidate_log_probs) > 1:
            return float(torch.tensor(self.candidate_log_probs).softmax(0).max())
        if calibration is None:
            return math.exp(self.log_prob)
        slope, intercept = calibration
        return float((slope * torch.tensor(self.log_prob).exp().logit(eps=1e-6) + intercept).sigmoid())


@dataclass
class SureRefusals(LogitsProcessor):
    """Refusing has one wording and answering has many, so "none" can be the likeliest answer while it is unlikely."""

    token_id: int
    barred_rows: Sequence[int] = ()

    def __call__(self, seen: torch.Tensor, log_probs: torch.Tensor) -> torch.Tensor:
        if seen.shape[1] == 1:  # the answer's first token
            log_probs[log_probs[:, self.token_id] < math.log(0.5), self.token_id] = -math.inf
            log_probs[list(self.barred_rows), self.token_id] = -math.inf
        return log_probs


def write_answers(
    prompt: Context, candidates: Candidates, config: EvqaConfig, must_answer: Sequence[int] = ()
) -> list[Answer]:
    """Each row's likeliest candidate, or where it has none, the decoder's own greedy answer."""
    end_ids = config.end_token_ids or [0]
    rules = [] if config.refusal_token_id is None else [SureRefusals(config.refusal_token_id, must_answer)]
    search = Search(end_ids, config.answer_token_limit, processors=LogitsProcessorList(rules))
    written = [] if all(candidates) else beam_search(prompt, search)
    log_probs = ending_log_probs(prompt, candidates, end_ids[0]) if any(candidates) else []
    return [
        Answer.likeliest(own, log_probs[row]) if own else Answer(written[row][0].ids, written[row][0].log_prob)
        for row, own in enumerate(candidates)
    ]


def explain_answers(prompt: Context, answers: list[Answer], cue_ids: torch.Tensor, search: Search) -> list[list[Beam]]:
    rows = [answer.ids + cue for answer, cue in zip(answers, cue_ids.tolist(), strict=True)]
    return beam_search(prompt.read(*pad_rows(rows, prompt.rows.device)), search)


class ClassifierAnswerHead(nn.Module):
    """The poster's: a classifier over `id2label` that reads f_cross and the rationale."""

    def __init__(self, config: EvqaConfig, cross_width: int) -> None:
        super().__init__()
        hidden = config.get_text_config().hidden_size
        self.rationale_norm = nn.LayerNorm(hidden)
        self.hidden = nn.Linear(cross_width + hidden, 2 * cross_width)
        self.classifier = nn.Linear(2 * cross_width, config.num_labels)

    def forward(self, cross: torch.Tensor, embeddings: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        # Token embeddings, not the decoder's states: those would carry a masked answer word on to later tokens.
        dtype = self.hidden.weight.dtype
        features = torch.cat([cross.to(dtype), self.rationale_norm(masked_mean(embeddings.to(dtype), mask))], dim=-1)
        # The offset starts each label at about 1 / labels, so that training does not begin by unlearning 0.5.
        return self.classifier(nn.functional.gelu(self.hidden(features))) - math.log(self.classifier.out_features)


def classify_answers(logits: torch.Tensor, candidates: Candidates) -> list[Answer]:
    answers = []
    for log_probs, own in zip(nn.functional.logsigmoid(logits.float()), candidates, strict=True):
        if own:
            answers.append(Answer.likeliest(own, log_probs[[ids[0] for ids in own]].tolist()))
        else:
            answers.append(Answer([int(log_probs.argmax())], float(log_probs.max())))
    return answers
