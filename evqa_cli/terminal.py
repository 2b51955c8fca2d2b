"""Messages for the user. They quote ids, names and labels from files, which must not control the terminal."""

import re
import sys

CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With escape codes and text-direction marks spelt out. Tabs and line ends stay."""
    return CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], text)


def tell(*lines: str) -> None:
    """Print to standard error."""
    print(printable("\n".join(lines)), file=sys.stderr)
