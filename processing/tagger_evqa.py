"""Find the phrases of an English sentence that name something to box, with a small learned tagger."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save
from tokenizers import Encoding, Tokenizer
from torch import nn

__all__ = ["Phrase", "PhraseTagger", "shipped_tagger"]

SHIPPED_TAGGER = Path(__file__).parent / "tagger"
TAGGER_FILES = ("tagger.safetensors", "tokenizer.json")
OUTSIDE, FIRST, INSIDE = range(3)  # a word's place in a phrase


class Phrase(NamedTuple):
    text: str
    start: int
    end: int
    is_plural: bool = False


class PhraseTagger(nn.Module):
    """Tags noun phrases without their determiners, leaving out those that are negated or name nothing visible.

    >>> [phrase.text for phrase in shipped_tagger().propose(["a man holds a tennis racket, but no ball"])[0]]
    ['man', 'tennis racket']
    """

    def __init__(self, tokenizer: Tokenizer, word_width: int = 128, width: int = 128) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.words = nn.Embedding(tokenizer.get_vocab_size(), word_width).requires_grad_(False)
        self.dropout = nn.Dropout(0.15)
        self.reader = nn.LSTM(word_width, width, num_layers=2, batch_first=True, bidirectional=True)
        self.places = nn.Linear(2 * width, 3)
        self.plural = nn.Linear(2 * width, 1)

    def split(self, sentences: Sequence[str]) -> list[Encoding]:
        return [self.tokenizer.encode(sentence) for sentence in sentences]

    def word_vectors(self, encodings: Sequence[Encoding]) -> tuple[torch.Tensor, torch.Tensor]:
        """(sentences, tokens, word_width), padded on the right, and each sentence's number of tokens."""
        ids = nn.utils.rnn.pad_sequence([torch.tensor(encoding.ids) for encoding in encodings], batch_first=True)
        return self.words(ids), torch.tensor([len(encoding.ids) for encoding in encodings])

    def forward(self, vectors: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits for each token: of its place (sentences, tokens, 3), and that its phrase is plural."""
        packed = nn.utils.rnn.pack_padded_sequence(self.dropout(vectors), lengths, True, enforce_sorted=False)
        states = self.dropout(nn.utils.rnn.pad_packed_sequence(self.reader(packed)[0], batch_first=True)[0])
        return self.places(states), self.plural(states)[..., 0]

    @torch.no_grad()
    def propose(self, sentences: Sequence[str]) -> list[list[Phrase]]:
        """Each sentence's phrases, in reading order."""
        if not sentences:
            return []
        encodings = self.split(sentences)
        with torch.autocast("cpu", enabled=False):  # a sentence has the same phrases in any training run
            places, plurals = self(*self.word_vectors(encodings))
        rows = zip(sentences, encodings, places.softmax(-1).tolist(), plurals.tolist(), strict=True)
        return [_read_tags(*row) for row in rows]

    def save_pretrained(self, folder: str | Path) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        weights, tokenizer = (Path(folder, name) for name in TAGGER_FILES)
        weights.write_bytes(save({name: tensor.half() for name, tensor in self.state_dict().items()}))
        self.tokenizer.save(str(tokenizer), pretty=False)

    @classmethod
    def from_files(cls, weights_file: str | Path, tokenizer_file: str | Path) -> "PhraseTagger":
        weights = {name: tensor.float() for name, tensor in load_file(weights_file).items()}
        widths = weights["words.weight"].shape[1], weights["reader.weight_hh_l0"].shape[1]
        with torch.device("meta"):  # leaves the caller's random state alone
            tagger = cls(Tokenizer.from_file(str(tokenizer_file)), *widths)
        tagger.load_state_dict(weights, assign=True)
        return tagger.eval().requires_grad_(False)


@cache
def shipped_tagger() -> PhraseTagger:
    return PhraseTagger.from_files(*(SHIPPED_TAGGER / name for name in TAGGER_FILES))


def _read_tags(sentence: str, encoding: Encoding, places: list[list[float]], plurals: list[float]) -> list[Phrase]:
    """A word takes the tags of its first piece, so a phrase never starts or ends inside one."""
    phrases: list[Phrase] = []
    is_open, last_word = False, None
    for token, word in enumerate(encoding.word_ids):
        if word is None or word == last_word:
            continue
        last_word, (start, end) = word, encoding.word_to_chars(word) or encoding.offsets[token]
        if places[token][OUTSIDE] > 0.5:
            is_open = False
            continue
        if is_open and places[token][INSIDE] > places[token][FIRST]:
            start = phrases.pop().start
        phrases.append(Phrase(sentence[start:end], start, end, is_plural=plurals[token] > 0))
        is_open = True
    return [phrase for phrase in phrases if any(map(str.isalpha, phrase.text))]
