"""The answer heads. Each has `forward`, for training, and `respond`, which orders the answer and the rationale."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn

from .configuration_evqa import EvqaConfig
from .decoder_evqa import Context
from .fusion_evqa import masked_mean
from .generation_evqa import beam_search, ending_log_probs, pad_rows


class Candidates(NamedTuple):
    ids: torch.Tensor  # (candidates, tokens), left-padded; a classifier's are one label id each
    mask: torch.Tensor
    rows: torch.Tensor  # (candidates,)


@dataclass
class Answer:
    ids: list[int]
    probability: float
    choice: int | None = None  # among the row's candidates
    share: float | None = None  # of the probability of all the row's candidates


def choose(answers: list[Any], candidates: Candidates, log_probs: torch.Tensor) -> None:
    """Put its likeliest candidate in the place of each row that has some."""
    for row in candidates.rows.unique().tolist():
        own = (candidates.rows == row).nonzero()[:, 0]
        share, choice = log_probs[own].softmax(0).max(0)
        best = own[choice]
        ids = candidates.ids[best][candidates.mask[best]].tolist()
        answers[row] = Answer(ids, float(log_probs[best].exp()), int(choice), float(share))


def write_rationales(decoder: Any, context: Context, config: EvqaConfig, beams: int) -> list[list[int]]:
    limit, penalty = config.rationale_token_limit, config.rationale_length_penalty
    return [rationale.ids for rationale in beam_search(decoder, context, config.end_token_id, limit, beams, penalty)]


class GenerativeAnswerHead:
    """The decoder writes the answer, in any vocabulary, and then says why. It adds no weights."""

    def __init__(self, config: EvqaConfig) -> None:
        self.config = config

    def respond(
        self,
        decoder: Any,
        prompt: Context,
        cross: torch.Tensor,
        cue_ids: torch.Tensor,
        candidates: Candidates | None,
        beams: int,
    ) -> tuple[list[Answer], list[list[int]]]:
        """No rationale is written when `beams` is 0."""
        end_id = self.config.end_token_id
        answers: list[Any] = [None] * len(cue_ids)
        if candidates is None or len(candidates.rows.unique()) < len(answers):
            written = beam_search(decoder, prompt, end_id, self.config.answer_token_limit)
            answers = [Answer(answer.ids, float(torch.tensor(answer.log_prob).exp())) for answer in written]
        if candidates is not None:
            choose(answers, candidates, ending_log_probs(decoder, prompt, *candidates, end_id))
        if not beams:
            return answers, [[] for _ in answers]
        rows = [answer.ids + cue for answer, cue in zip(answers, cue_ids.tolist(), strict=True)]
        ids, mask = pad_rows(rows, cue_ids.device)
        answered = prompt.read(decoder.get_input_embeddings()(ids), mask)
        return answers, write_rationales(decoder, answered, self.config, beams)


class ClassifierAnswerHead(nn.Module):
    """The poster's: a classifier over `id2label` that reads f_cross and the rationale."""

    def __init__(self, config: EvqaConfig, cross_width: int) -> None:
        super().__init__()
        self.config = config
        hidden = config.text_config.hidden_size
        self.rationale_norm = nn.LayerNorm(hidden)
        self.hidden = nn.Linear(cross_width + hidden, 2 * cross_width)
        self.classifier = nn.Linear(2 * cross_width, config.num_labels)

    def forward(self, cross: torch.Tensor, embeddings: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        # Token embeddings, not the decoder's states: those would carry a masked answer word on to later tokens.
        features = torch.cat([cross, self.rationale_norm(masked_mean(embeddings, mask))], dim=-1)
        # The offset starts each label at about 1 / labels, so that training does not begin by unlearning 0.5.
        prior = torch.tensor(float(self.classifier.out_features)).log().item()
        return self.classifier(nn.functional.gelu(self.hidden(features))) - prior

    def respond(
        self,
        decoder: Any,
        prompt: Context,
        cross: torch.Tensor,
        cue_ids: torch.Tensor,
        candidates: Candidates | None,
        beams: int,
    ) -> tuple[list[Answer], list[list[int]]]:
        """The rationale comes first, so it is always written."""
        rationales = write_rationales(decoder, prompt, self.config, max(beams, 1))
        ids, mask = pad_rows(rationales, cross.device)
        log_probs = nn.functional.logsigmoid(self(cross, decoder.get_input_embeddings()(ids), mask).float())
        answers = [Answer([int(row.argmax())], float(row.max().exp())) for row in log_probs]
        if candidates is not None:
            choose(answers, candidates, log_probs[candidates.rows, candidates.ids[:, 0]])
        return answers, rationales
