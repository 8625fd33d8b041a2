"""Makes an engine keep the contract: it only proposes candidates, and the guard ranks them."""

from rankproof.engines.guard.front import Guard, guard
from rankproof.engines.guard.settle import Unsettled
from rankproof.engines.guard.store import guard_engine

__all__ = ["Guard", "Unsettled", "guard", "guard_engine"]
