"""Beam search, on a hand-made language of four tokens."""

from types import SimpleNamespace

import pytest
import torch

from modeling_evqa.decoder_evqa import Context
from modeling_evqa.generation_evqa import beam_search

END, START = 0, 4
# The chance of each next token, by the last one. [1] has 0.8 * 0.9 = 0.72, and [2, 3] has 0.19 * 0.9 * 0.9 = 0.154.
NEXT = torch.tensor(
    [[0.25] * 4, [0.9, 0.05, 0.03, 0.02], [0.05, 0.03, 0.02, 0.9], [0.9, 0.05, 0.03, 0.02], [0.006, 0.8, 0.19, 0.004]]
)


def step(tokens, *_):
    return tokens, *NEXT[tokens[:, -1]].log().sort(descending=True)


@pytest.mark.parametrize(
    ("beams", "length_penalty", "ids", "probability"),
    [(1, 5, [1], 0.72), (2, 1, [1], 0.72), (2, 4, [1], 0.72), (2, 5, [2, 3], 0.1539)],
)
def test_a_length_penalty_favours_the_longer_beam(beams, length_penalty, ids, probability):
    # The two rank alike where 1.5 ** penalty = log 0.154 / log 0.72, at 4.29.
    decoder = SimpleNamespace(get_input_embeddings=torch.nn.Identity)
    context = Context.start(step, torch.tensor([[START]]), torch.ones(1, 1))
    [best] = beam_search(decoder, context, END, 5, beams, length_penalty)
    assert best.ids == ids
    assert torch.tensor(best.log_prob).exp() == pytest.approx(probability, rel=1e-4)
