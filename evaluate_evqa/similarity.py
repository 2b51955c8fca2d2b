"""TS: how close a rationale's sentence embedding is to its references'."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

DEFAULT_ENCODER = "thenlper/gte-base"
RECORDS_AT_ONCE = 2048  # bounds the embeddings held in memory


class TextEncoder:
    """A sentence-transformers model, with the name that every result must carry."""

    def __init__(self, name: str = DEFAULT_ENCODER, device: str | None = None):
        from sentence_transformers import SentenceTransformer

        self.name = str(name)
        try:
            # GTE is stored in float16, which is slow on a processor and would make TS depend on the device.
            loading = {"use_safetensors": True, "dtype": "float32"}
            self.model = SentenceTransformer(self.name, device=device, model_kwargs=loading)
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise OSError(
                f"cannot load the text encoder {self.name} ({cause}). Name another with --encoder (encoder= in "
                "Python), such as sentence-transformers/all-MiniLM-L6-v2; TS and vtS compare only under one encoder"
            ) from error

    def similarities(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
        """(1 + cosine) / 2 for each record, averaged over its references; NaN where it has none."""
        scores = np.full(len(predictions), np.nan)
        scored = [index for index, group in enumerate(references) if group]
        for start in range(0, len(scored), RECORDS_AT_ONCE):
            indices = scored[start : start + RECORDS_AT_ONCE]
            texts = list(dict.fromkeys(chain.from_iterable([predictions[i], *references[i]] for i in indices)))
            vectors = dict(zip(texts, self.model.encode(texts, normalize_embeddings=True), strict=True))
            for i in indices:
                cosines = np.array([vectors[text] for text in references[i]], dtype=float) @ vectors[predictions[i]]
                scores[i] = (1 + cosines.clip(-1, 1).mean()) / 2
        return scores
