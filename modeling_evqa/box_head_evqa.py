"""The box head: a phrase, read in its sentence, steers, rescores and refines the detector's boxes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import nn
from transformers.utils import ModelOutput

from .box_features_evqa import CONTEXT_FEATURES, GEOMETRY_FEATURES, context_features, geometry_features
from .configuration_grounder_evqa import GrounderConfig
from .open_detectors_evqa import Detections

Tensor = torch.Tensor

HEAD_WIDTH = 32
# Small, so that words which training never met keep the meaning that the detector gave them.
QUERY_OFFSET_SCALE = 0.01


@dataclass
class GroundingOutput(ModelOutput):
    """
    Args:
        scores: (phrases, candidates), from 0 to 1.
        boxes: (phrases, candidates, 4), normalised (cx, cy, w, h).
        logits: (phrases, candidates): whether a box is on the thing named, before the gate.
        gate_logits: (phrases,): whether the thing is in the photo at all.
    """

    scores: Tensor | None = None
    boxes: Tensor | None = None
    logits: Tensor | None = None
    gate_logits: Tensor | None = None


class ZeroLinear(nn.Linear):
    """Starts at zero, which makes the untrained head the identity."""


class SentenceReader(nn.Module):
    """What the sentence says of each phrase, so that "the man on the left" and "the man in the cap" differ."""

    def __init__(self, word_width: int, width: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.0)
        self.recurrent = nn.GRU(word_width, width // 2, batch_first=True, bidirectional=True)
        self.projection = nn.Sequential(nn.Linear(width, width), nn.GELU())

    def forward(self, phrases: Mapping[str, Tensor]) -> Tensor:
        words = self.dropout(phrases["word_vectors"].float())  # (sentences, tokens, word_width)
        packed = nn.utils.rnn.pack_padded_sequence(words, phrases["word_counts"].cpu(), True, enforce_sorted=False)
        states = nn.utils.rnn.pad_packed_sequence(self.recurrent(packed)[0], batch_first=True)[0]
        mask = phrases["phrase_words"][..., None]  # (phrases, tokens, 1)
        return self.projection((states[phrases["phrase_sentences"]] * mask).sum(1) / mask.sum(1).clamp(min=1))


class GroundingHead(nn.Module):
    """Reads a phrase from its sentence's words, from a decoder's states over it, or from both."""

    rivals: Tensor

    def __init__(self, config: GrounderConfig, query_width: int, region_width: int) -> None:
        super().__init__()
        width = config.width
        self.candidates, self.gate_floor = config.candidates, config.gate_floor
        self.reads_words, self.reads_decoder = config.word_width is not None, config.decoder_width is not None
        if config.decoder_width is not None:
            # Beside words it starts silent, so that it can join a head that is already trained.
            linear = ZeroLinear if self.reads_words else nn.Linear
            self.phrase = nn.Sequential(nn.Dropout(0.0), linear(config.decoder_width, width), nn.GELU())
        if config.word_width is not None:
            self.sentence = SentenceReader(config.word_width, width)
            self.query = nn.Sequential(nn.Dropout1d(0.0), nn.Linear(query_width, width))
            self.context = nn.Sequential(nn.Linear(CONTEXT_FEATURES, width), nn.GELU(), nn.Linear(width, width))
            self.emphasis = ZeroLinear(width, width)
            self.preference = ZeroLinear(width, CONTEXT_FEATURES)
        # Queries for everyday things. A bare head fits "hard hat" a little, and fits "head" far better.
        self.register_buffer("rivals", torch.zeros(config.rivals, query_width), persistent=config.rivals > 0)
        self.region = nn.Sequential(nn.Dropout(0.0), nn.Linear(region_width, width))
        self.geometry = nn.Sequential(nn.Linear(GEOMETRY_FEATURES, width), nn.GELU(), nn.Linear(width, width))
        self.geometry_norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, width // HEAD_WIDTH, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.query_offset = ZeroLinear(width, query_width)
        self.gate = ZeroLinear(width, 1)
        self.rescore = ZeroLinear(width, 1)
        self.refine = ZeroLinear(width, 4)

    def forward(
        self,
        detect: Callable[[Tensor, Tensor], Detections],
        phrases: Mapping[str, Tensor],
        decoder_states: Tensor | None = None,
    ) -> GroundingOutput:
        """`detect` runs the detector with the given query offsets and rivals."""
        meanings = self._read_phrases(phrases, decoder_states)  # (phrases, width)
        found = detect(QUERY_OFFSET_SCALE * self.query_offset(meanings), self.rivals)
        logits, best = found.logits.float().topk(min(self.candidates, found.logits.shape[1]))  # (phrases, candidates)
        chosen = found.groups[:, None], best
        boxes = found.boxes[chosen].float()

        regions = self.region(_standardise(found.regions[chosen]))
        geometry = self.geometry(geometry_features(logits, boxes, phrases["phrase_plurals"]))
        if self.reads_words:
            likeness = found.queries.float() @ nn.functional.normalize(self.rivals, dim=-1).T  # (phrases, rivals)
            context = context_features(logits, boxes, phrases["phrase_rows"], found.rival_logits[chosen], likeness)
            # Products, since "left" asks for one kind of place and "red" for one kind of look.
            geometry = self.geometry_norm(geometry + self.context(context)) * (1 + self.emphasis(meanings)[:, None])
            regions = regions * self.query(_standardise(found.queries))[:, None] + regions / 2
            logits = logits + (context * self.preference(meanings)[:, None]).sum(-1)
        else:
            geometry = self.geometry_norm(geometry)
        tokens = regions + geometry + meanings[:, None]
        for layer in self.layers:  # a phrase's candidates compete: which is the one, and which repeat it
            tokens = layer(tokens)
        tokens = self.norm(tokens)

        logits = logits + self.rescore(tokens)[..., 0]
        shift, growth = (0.1 * self.refine(tokens)).chunk(2, dim=-1)
        centres, sides = boxes.chunk(2, dim=-1)
        boxes = torch.cat([centres + shift * sides, sides * growth.clamp(-3, 3).exp()], dim=-1)
        verdicts = (tokens * logits.detach().softmax(-1)[..., None]).sum(1) if self.reads_words else meanings
        gate_logits = self.gate(verdicts)[:, 0]
        gate = self.gate_floor + (1 - self.gate_floor) * (2 * gate_logits.sigmoid()).clamp(max=1)
        return GroundingOutput(logits.sigmoid() * gate[:, None], boxes, logits, gate_logits)

    def _read_phrases(self, phrases: Mapping[str, Tensor], decoder_states: Tensor | None) -> Tensor:
        if not self.reads_decoder:
            return self.sentence(phrases)
        if decoder_states is None:
            raise ValueError("this head also reads the decoder: pass decoder_states")
        from_decoder = self.phrase(_standardise(decoder_states))
        return from_decoder + self.sentence(phrases) if self.reads_words else from_decoder


def _standardise(features: Tensor) -> Tensor:
    return nn.functional.layer_norm(features.float(), features.shape[-1:])
