"""Text for a terminal."""

import sys
from collections.abc import Iterable

from rankproof.reports import escaped


def print_lines(lines: Iterable[str]) -> None:
    """Print to stdout, escaping whatever in a user's text could act on the terminal."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(escaped(line).encode(encoding, "backslashreplace").decode(encoding))
