"""Decoding from a shared prompt: beam search, and the likelihood of given endings."""

from typing import Any, NamedTuple

import torch

from .decoder_evqa import Context

ENDINGS_AT_ONCE = 16  # each holds a copy of its prompt's keys and values


class Hypothesis(NamedTuple):
    row: int
    ids: list[int]
    log_prob: float


def beam_search(
    decoder: Any, context: Context, end_id: int, limit: int, beams: int = 1, length_penalty: float = 1.0
) -> list[Hypothesis]:
    """Each row's best ending of 1 to `limit` tokens, without its end token. One beam is greedy search.

    Rows end on their own and leave the batch, so no row's result or cost depends on its neighbours.
    """
    live = [Hypothesis(row, [], 0.0) for row in range(len(context.rows))]
    ended: list[list[Hypothesis]] = [[] for _ in live]
    while live:
        options: dict[int, list[tuple[float, int, int]]] = {}
        next_tokens = zip(live, context.next_log_probs.tolist(), context.next_ids.tolist(), strict=True)
        for parent, (hypothesis, log_probs, ids) in enumerate(next_tokens):
            options.setdefault(hypothesis.row, []).extend(
                (hypothesis.log_prob + log_prob, parent, token)
                for log_prob, token in zip(log_probs, ids, strict=True)
                if hypothesis.ids or token != end_id
            )
        survivors, parents = [], []
        for row, ranked in options.items():
            for log_prob, parent, token in sorted(ranked, reverse=True)[: beams - len(ended[row])]:
                longer = Hypothesis(row, live[parent].ids + [token] * (token != end_id), log_prob)
                if token == end_id or len(longer.ids) == limit:
                    ended[row].append(longer)
                else:
                    survivors.append(longer)
                    parents.append(parent)
        if live := survivors:
            tokens = context.rows.new_tensor([hypothesis.ids[-1:] for hypothesis in live])
            context = context.select(tokens.new_tensor(parents))
            context = context.read(decoder.get_input_embeddings()(tokens), torch.ones_like(tokens))
    return [max(row, key=lambda ending: ending.log_prob / (len(ending.ids) + 1) ** length_penalty) for row in ended]


def ending_log_probs(
    decoder: Any, prompt: Context, ids: torch.Tensor, mask: torch.Tensor, rows: torch.Tensor, end_id: int
) -> torch.Tensor:
    """(endings,): the log-probability that row `rows[i]` goes on with the left-padded `ids[i]`, and then ends."""
    totals = []
    for some_ids, some_mask, some_rows in zip(*(x.split(ENDINGS_AT_ONCE) for x in (ids, mask, rows)), strict=True):
        states = prompt.select(some_rows).read(decoder.get_input_embeddings()(some_ids), some_mask).states
        # What predicts each token: the prompt's last state up to the first real one, then the token before.
        last = prompt.states[some_rows, -1:]
        before = torch.cat([last, torch.where(some_mask[..., None], states, last)], dim=1)
        targets = torch.nn.functional.pad(some_ids, (0, 1), value=end_id)
        log_probs = decoder.get_output_embeddings()(before).float().log_softmax(-1).gather(-1, targets[..., None])
        totals.append((log_probs[..., 0] * torch.nn.functional.pad(some_mask, (0, 1), value=True)).sum(1))
    return torch.cat(totals)


def pad_rows(rows: list[list[int]], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Left-padded ids and their mask."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, -1, "left").to(device)
    return ids.clamp(min=0), ids >= 0
