"""Keeps credentials out of everything that is printed or saved.

A secret is known by where it stands (a URL's user part, `password=...`), or by its value, once it
has been seen in an engine's options or in an environment variable with a telling name.
"""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
_WORDS = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|credentials?|auth(?:orization)?|sig)"
_is_secret_name = lru_cache(1024)(re.compile(rf"{_WORDS}(?![a-z])", re.IGNORECASE).search)
_VALUE = r"""(?P<secret>'[^']*'|"[^"]*"|[^\s&;'"]+)"""
_PLACES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://(?P<secret>\S+)@",
        r"\b(?:Bearer|Basic)\s+(?P<secret>[\w.~+/=-]{12,})",
        rf"{_WORDS}\s*=\s*{_VALUE}",
        rf"""{_WORDS}["']\s*:\s*{_VALUE}""",
        rf"(?<!\S)--?[\w-]{{0,30}}{_WORDS}\s+{_VALUE}",
    )
]
_URL_PASSWORD = re.compile(r"(?:://[^:@]*:|https?://(?![^@]*:))(.+)@")
_SHORTEST_ALONE = 8  # Anything shorter is hidden only as a whole word.
_known: set[str] = set()


def remember_secrets(options: Mapping[str, Any]) -> None:
    """From now on, hide the credentials in `options` wherever they turn up."""
    for name, value in options.items():
        if isinstance(value, Mapping):
            remember_secrets(value)
        elif _is_secret_name(str(name)) and isinstance(value, str):
            _known.add(value)
        found = [m["secret"].strip("'\"") for p in _PLACES[1:] for m in p.finditer(str(value))]
        if password := _URL_PASSWORD.search(str(value)):
            # A client that splits an unescaped password in the wrong place will quote a piece.
            pieces = re.split(r"[@/:?#\s]", password[1])
            found += [password[1], *(piece for piece in pieces if len(piece) > 3)]
        for secret in found:
            _known.update((secret, unquote(secret), quote(secret, safe="")))
    _known.discard("")


def redact(text: str) -> str:
    values = (os.environ[name] for name in filter(_is_secret_name, os.environ))
    from_environment = {v for v in values if len(v) >= _SHORTEST_ALONE and v[0] != "/"}
    for place in _PLACES:
        text = place.sub(_masked, text)
    for secret in sorted(_known | from_environment, key=len, reverse=True):
        edge = "" if len(secret) >= _SHORTEST_ALONE else r"\w"
        pattern = re.escape(secret)
        text = re.sub(f"(?<!{edge}){pattern}(?!{edge})" if edge else pattern, MASK, text)
    return text


def public_options(options: Mapping[str, Any]) -> dict[str, str]:
    """Options or labels as text that is safe to show."""
    remember_secrets(options)
    return {
        name: MASK if _is_secret_name(name) else redact(str(value))
        for name, value in options.items()
    }


def _masked(match: re.Match[str]) -> str:
    start, end = match.span("secret")
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]
