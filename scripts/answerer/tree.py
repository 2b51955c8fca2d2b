"""Read many texts about one photo in a single pass, as a tree in which tokens that they open with alike are shared."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from modeling_evqa import EvqaModel
from modeling_evqa.prefixes_evqa import LISTED, Prefix


class Branch(NamedTuple):
    context: list[int]  # from the end of the photo's prefix
    ending: list[int]  # the tokens to score, with the end token


def branch_log_probs(model: EvqaModel, prefix: Prefix, branches: Sequence[Branch]) -> torch.Tensor:
    """(branches,): the log-probability of each ending after its context. `prefix` is SmolVLM's, encoded."""
    nodes: dict[tuple[int, int], int] = {}  # by parent and token
    predictors = []  # for each token of each ending, the node before it
    opening = prefix["input_ids"][0].tolist()
    for branch in branches:
        path = [-1]
        for token in [*opening, *branch.context, *branch.ending[:-1]]:
            path.append(nodes.setdefault((path[-1], token), len(nodes)))
        predictors += path[-len(branch.ending) :]
    sees = torch.eye(len(nodes), dtype=torch.bool)  # each node sees itself and its ancestors
    for (parent, _), node in nodes.items():
        if parent >= 0:
            sees[node] |= sees[parent]

    ids = torch.tensor([token for _, token in nodes])
    embeddings = model.get_input_embeddings()(ids)
    embeddings[ids == model.vlm.config.image_token_id] = prefix[LISTED].to(embeddings.dtype)
    states = model.vlm.get_decoder()(
        inputs_embeds=embeddings[None],
        attention_mask=sees[None, None],
        position_ids=sees.sum(1)[None] - 1,
        use_cache=False,
    ).last_hidden_state[0]
    scored, places = torch.tensor(predictors).unique(return_inverse=True)
    log_probs = model.vlm.get_output_embeddings()(states[scored]).log_softmax(-1)
    chosen = log_probs[places, torch.tensor([token for branch in branches for token in branch.ending])]
    return torch.stack([own.sum() for own in chosen.split([len(branch.ending) for branch in branches])])
