"""Decoding from a shared prompt: beam search, and the likelihood of given endings."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from .context_evqa import Context
from .search_evqa import Search

ENDINGS_AT_ONCE = 16  # each holds a copy of its prompt's keys and values


class Beam(NamedTuple):
    ids: list[int]  # without the end token
    log_prob: float
    score: float = 0.0  # by which finished beams are ranked: `log_prob` over length to the power of the penalty


class _Option(NamedTuple):
    rank: float
    log_prob: float
    parent: int
    token: int


def beam_search(context: Context, search: Search) -> list[list[Beam]]:
    """Each row's finished beams, best first. None is empty.

    Rows end on their own and leave the batch, so no row's result or cost depends on its neighbours.
    """
    last_ids = context.tokens["input_ids"][:, -1].tolist()
    live = [(row, Beam([], 0.0)) for row in range(len(last_ids))]
    ended: list[list[Beam]] = [[] for _ in live]
    while live:
        seen = context.rows.new_tensor([[last_ids[row], *beam.ids] for row, beam in live])
        log_probs = context.logits.float().log_softmax(-1)  # (live beams, vocabulary)
        survivors, parents = [], []
        for row, options in _options(live, _adjusted(log_probs, seen, search), search).items():
            for option in sorted(options, reverse=True)[: search.beams - len(ended[row])]:
                is_end = option.token in search.end_ids
                ids = live[option.parent][1].ids + ([] if is_end else [option.token])
                if is_end or len(ids) == search.limit:
                    score = option.log_prob / (len(ids) + 1) ** search.length_penalty
                    ended[row].append(Beam(ids, option.log_prob, score))
                else:
                    survivors.append((row, Beam(ids, option.log_prob)))
                    parents.append(option.parent)
        if live := survivors:
            tokens = seen.new_tensor([beam.ids[-1:] for _, beam in live])
            context = context.select(seen.new_tensor(parents)).read(tokens, torch.ones_like(tokens))
    if not all(ended):
        raise ValueError("the decoder has no token left to choose: its outputs are not finite, or all are suppressed")
    return [sorted(beams, key=lambda beam: beam.score, reverse=True) for beams in ended]


def _adjusted(log_probs: torch.Tensor, seen: torch.Tensor, search: Search) -> torch.Tensor:
    if seen.shape[1] == 1:
        log_probs[:, list(search.end_ids)] = -math.inf
    log_probs = search.processors(seen, log_probs)
    return log_probs.log_softmax(-1) if search.do_sample else log_probs


def _options(live: list[tuple[int, Beam]], log_probs: torch.Tensor, search: Search) -> dict[int, list[_Option]]:
    """For each row, the best ways in which its beams could go on."""
    ranks = log_probs
    if search.do_sample:  # the top ranks under Gumbel noise are a sample without replacement
        ranks = log_probs - torch.empty_like(log_probs).exponential_().log()
    ranks, tokens = ranks.topk(search.beams)
    best = zip(ranks.tolist(), log_probs.gather(1, tokens).tolist(), tokens.tolist(), strict=True)
    options = defaultdict(list)
    for parent, ((row, beam), choices) in enumerate(zip(live, best, strict=True)):
        for rank, log_prob, token in zip(*choices, strict=True):
            if math.isfinite(log_prob):
                options[row].append(_Option(beam.log_prob + rank, beam.log_prob + log_prob, parent, token))
    return options


def ending_log_probs(prompt: Context, endings: Sequence[Sequence[list[int]]], end_id: int) -> list[list[float]]:
    """For each row, the log-probability that it goes on with each of its endings, and then ends."""
    first_log_probs = prompt.logits.float().log_softmax(-1)
    flat = [(row, place, ids) for row, own in enumerate(endings) for place, ids in enumerate(own)]
    flat.sort(key=lambda ending: len(ending[2]))  # like lengths together, for less padding
    totals = [[0.0] * len(own) for own in endings]
    for start in range(0, len(flat), ENDINGS_AT_ONCE):
        rows, places, some = zip(*flat[start : start + ENDINGS_AT_ONCE], strict=True)
        ids, mask = pad_rows(some, prompt.rows.device, side="right")
        logits = prompt.select(ids.new_tensor(rows)).read(ids, mask, scored=mask).logits
        targets = ids.new_tensor([token for ending in some for token in [*ending[1:], end_id]])
        losses = torch.nn.functional.cross_entropy(logits.float(), targets, reduction="none")
        by_ending = losses.split([len(ending) for ending in some])
        for row, place, ending, own in zip(rows, places, some, by_ending, strict=True):
            totals[row][place] = float(first_log_probs[row, ending[0]] - own.sum())
    return totals


def pad_rows(rows: Sequence[list[int]], device: torch.device, side: str = "left") -> tuple[torch.Tensor, torch.Tensor]:
    """Padded ids and their mask."""
    ids = pad_sequence([torch.tensor(row) for row in rows], True, -1, side).to(device)
    return ids.clamp(min=0), ids >= 0
