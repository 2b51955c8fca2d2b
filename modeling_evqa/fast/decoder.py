"""The compiled decoder. It holds one cache inside, so those that may be returned to are copied out first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import xxhash
from transformers import PreTrainedModel

from ..decoder_evqa import Pass
from ..prefixes_evqa import LISTED, Prefix, Tensors, has_photo
from .graphs import Graph, import_openvino

REMEMBERED_PHOTOS = 4


@dataclass(eq=False)
class Past:
    """Stands for the graph's cache after some pass."""

    may_branch: bool  # a prompt may be continued in several ways; a beam's last token is not
    copy: dict[str, np.ndarray] | None = None  # by the state's name: (batch, heads, tokens, width)


class CompiledDecoder:
    def __init__(self, vlm: PreTrainedModel, graph: Graph) -> None:
        self.vlm, self.graph = vlm, graph
        self.current: Past | None = None
        self.photos: dict[bytes, Pass] = {}  # passes over one photo's prefix, the least recently used first

    def prefers_prefixes_apart(self, prefixes: int, rows: int) -> bool:
        return True  # a photo's next question starts with the same tokens

    def can_continue(self, past: Past, mask: torch.Tensor) -> bool:
        return past is self.current or past.copy is not None

    def start(self, tokens: Tensors, prefixes: Sequence[Prefix], scored: torch.Tensor) -> Pass:
        width = tokens["input_ids"].shape[1]
        if not all(has_photo(prefix) and prefix["input_ids"].shape[1] == width for prefix in prefixes):
            return self._start(tokens, prefixes, scored)
        passes = [self._photo(_row(tokens, row), prefix, scored[row, None]) for row, prefix in enumerate(prefixes)]
        if len(passes) == 1:
            return passes[0]
        pasts, states, logits = zip(*passes, strict=True)
        joined = {name: np.concatenate([past.copy[name] for past in pasts]) for name in pasts[0].copy}
        return Pass(Past(may_branch=True, copy=joined), torch.cat(states), torch.cat(logits))

    def step(self, tokens: Tensors, past: Past, rows: torch.Tensor, scored: torch.Tensor) -> Pass:
        if past is self.current:
            self._copy_out()
        else:
            assert past.copy is not None
            for state in self.graph.request.query_state():
                state.state = import_openvino().Tensor(past.copy[state.name], shared_memory=True)
        return self._infer(self.vlm.get_input_embeddings()(tokens["input_ids"]), tokens, rows, scored)

    def _photo(self, tokens: Tensors, prefix: Prefix, scored: torch.Tensor) -> Pass:
        key = xxhash.xxh3_128_digest(b"".join(prefix[name].numpy().tobytes() for name in ("input_ids", LISTED)))
        if (known := self.photos.pop(key, None)) is None:
            known = self._start(tokens, [prefix], scored)
            self._copy_out()
        self.photos[key] = known
        if len(self.photos) > REMEMBERED_PHOTOS:
            del self.photos[next(iter(self.photos))]
        return known

    def _start(self, tokens: Tensors, prefixes: Sequence[Prefix], scored: torch.Tensor) -> Pass:
        ids = tokens["input_ids"]
        embeddings = self.vlm.get_input_embeddings()(ids)
        if features := [prefix[LISTED] for prefix in prefixes if has_photo(prefix)]:
            embeddings[ids == self.vlm.config.image_token_id] = torch.cat(features).to(embeddings.dtype)
        self.graph.request.reset_state()
        started = self._infer(embeddings, tokens, torch.arange(len(ids)), scored)
        self.graph.release_pages()
        return started

    def _infer(self, embeddings: torch.Tensor, tokens: Tensors, rows: torch.Tensor, scored: torch.Tensor) -> Pass:
        self.current = None  # should the pass fail
        places = scored.flatten().nonzero()[:, 0]
        states, logits = self.graph.infer(
            [embeddings, tokens["attention_mask"], tokens["position_ids"], places, rows.int()]
        )
        self.current = Past(may_branch=embeddings.shape[1] > 1)
        return Pass(self.current, states, logits)

    def _copy_out(self) -> None:
        if self.current and self.current.may_branch and self.current.copy is None:
            self.current.copy = {state.name: state.state.data.copy() for state in self.graph.request.query_state()}


def _row(tokens: Tensors, row: int) -> Tensors:
    return {name: values[row, None] for name, values in tokens.items()}
