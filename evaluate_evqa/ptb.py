"""Tokenisation as coco-caption does it (Stanford's PTB tokenizer, lower-cased, punctuation dropped), without Java."""

import re
from functools import lru_cache

_ABBREVIATIONS = (
    "mr|mrs|ms|dr|drs|prof|st|ste|mt|ft|ave|blvd|rd|jr|sr|bros|co|corp|inc|ltd|dept|etc|vs|al|sq|capt|gen|gov|lt|sgt"
    "|jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec|mon|tue|tues|wed|thu|thurs|fri|calif|fla"
)
_ALNUM = r"[^\W_]"
_CLITIC = r"(?:'(?:s|m|d|re|ve|ll)|n't)(?![a-z])"
_PART = rf"(?:[dol]'(?={_ALNUM}{{2}}))?{_ALNUM}+"
# The Stanford lexer takes the longest match, so the rules that read further come first.
_TOKEN = re.compile(
    rf"""
      https?://[^\s"<>|()]*[^\s"<>|().!?,-] | \w[\w.+-]{{0,63}}@\w+(?:[.-]\w+)* | </?[a-z][\w:.-]*/?>
    | [a-z0-9][a-z0-9.,]{{0,30}}(?:-[a-z0-9]+)+(?![\w/])                # 1.5-inch
    | (?:[a-z](?:\.[a-z])*|{_ABBREVIATIONS})\.(?![a-z])                  # u.s. and st.
    | [a-z]+?(?=n't) | {_CLITIC}
    | 'n' | '(?:n|em|till?|cause|[2-9]0s|\d\d)(?!\w) | y'(?=[a-z]) | [a-z]+[aeiouy]'(?!(?:re|ve)\b)[aeiou][a-z]*
    | [-+]?\d*(?:[.:,]\d+)+ | [-+]\d+
    | [a-z]{_ALNUM}*(?:[.!?][a-z]{_ALNUM}*)+                             # amazon.com
    | {_PART}(?:[-_/]{_PART})*
    | [#@][a-z]+ | [?!]+ | \.+ | -+ | \*+ | \#+ | _+ | \S
    """,
    re.VERBOSE,
)
_AMPERSAND_NAME = re.compile(r"(?<![A-Z])([A-Z]+(?:[&+][A-Z]+)+)")  # AT&T stays whole only in capitals
_PLAIN_FORMS = str.maketrans(
    {"’": "'", "‘": "`", "“": '"', "”": '"', "–": " -- ", "—": " -- ", "…": " ... ", "£": "#", "€": "$"}
)
# coco-caption means to drop brackets, but looks for their names in capitals after lower-casing, so they stay.
_REWRITTEN = {
    **{mark: (f"-{name}-",) for mark, name in zip("()[]{}", ["lrb", "rrb", "lsb", "rsb", "lcb", "rcb"], strict=True)},
    **{word: (word[:3], word[3:]) for word in ["cannot", "gonna", "gotta", "wanna", "lemme", "gimme"]},
}
_PUNCTUATION = re.compile(r"""['"`?!,:;]|\.+|-+""")


@lru_cache(maxsize=100_000)
def _split_chunk(chunk: str) -> tuple[str, ...]:
    tokens: list[str] = []
    for position, piece in enumerate(_AMPERSAND_NAME.split(chunk.translate(_PLAIN_FORMS))):
        for token in [piece.lower()] if position % 2 else _TOKEN.findall(piece.lower()):
            if not _PUNCTUATION.fullmatch(token):
                tokens += _REWRITTEN.get(token, (token,))
    return tuple(tokens)


def tokenize(text: str) -> list[str]:
    """`"It isn't Bob's."` becomes `["it", "is", "n't", "bob", "'s"]`."""
    tokens = [token for chunk in text.split() for token in _split_chunk(chunk)]
    # Stanford decides whether a closing "option A." is an initial by looking at the next record; it seldom is one.
    if tokens and tokens[-1][1:] == ".":
        tokens[-1] = tokens[-1][0]
    return tokens
