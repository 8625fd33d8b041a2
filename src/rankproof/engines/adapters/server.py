"""Reaching a user's server without ever showing its credentials."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rankproof.contract import SetupError

CONNECT_SECONDS = 5
HTTP_OUTAGES = (401, 403, 429, 502, 503, 504)
"""Statuses that are about access to a server, and say nothing of how it searches."""
IsOutage = Callable[[Exception], bool]

# A password with an unescaped "@" or "/" can pass for a host, so only a tidy URL is shown at all.
_TIDY_URL = re.compile(r"\w+://(?:[^@/?#]*@)?(?P<address>[\w.-]+(?::\d+)?)(?:[/?][^@]*)?")
# Clients quote the URL in their errors. So an error is classified, and its text is never passed on.
_CAUSES = {
    "refused|failed to connect|fail connecting|could not connect": "nothing answers there",
    "timed out|timeout": "it did not answer in time",
    "resolve|name or service|nodename|name resolution": "the host name is unknown",
    "authenticat|password|unauthori|forbidden|permission|role .* not exist": "access was denied",
    "database .* not exist|db index": "it has no such database",
    "ssl|tls|certificate": "the TLS handshake failed",
    "too many|rate ?limit|exhausted": "it is limiting the rate of requests",
    "gateway|unavailable": "it is unavailable",
    "closed|reset|terminat|lost|disconnected|broken pipe": "the connection was lost",
    "invalid|missing|scheme|port could not|illegal": "the URL is not valid",
}


class Watched:
    """A client whose lost connection is a `SetupError`, and so no verdict on the engine."""

    def __init__(self, client: Any, title: str, url: str, is_outage: IsOutage) -> None:
        self._client = client
        self._watch = partial(reaching, title, url, is_outage)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._client, name)
        return self._watch()(member) if callable(member) else member


def server_url(engine: str, url: str | None, example: str) -> str:
    """There is no default address: a server is touched only if the user names it."""
    variable = f"RANKPROOF_{engine.upper()}_URL"
    found = url or os.environ.get(variable)
    if not found:
        raise SetupError(f"{engine} needs a server. Pass -O url={example}, or set {variable}.")
    return found


@contextmanager
def reaching(title: str, url: str, is_outage: IsOutage = lambda _: True) -> Iterator[None]:
    """Turn an outage into one line that names the address and the cause."""
    try:
        yield
    except SetupError:
        raise
    except Exception as error:
        if not is_outage(error):
            raise
        tidy = _TIDY_URL.fullmatch(url)
        place = f" at {tidy['address']}" if tidy else ""
        causes = (cause for words, cause in _CAUSES.items() if re.search(words, str(error), re.I))
        cause = next(causes, f"its client raised {type(error).__name__}")
        raise SetupError(f"Can't use {title}{place}: {cause}. Check the url option.") from None
