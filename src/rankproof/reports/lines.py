"""Text for a terminal."""

import sys
from collections.abc import Iterable


def print_lines(lines: Iterable[str]) -> None:
    """Print to stdout, escaping whatever in a user's text could act on the terminal."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
        print(text.encode(encoding, "backslashreplace").decode(encoding))
