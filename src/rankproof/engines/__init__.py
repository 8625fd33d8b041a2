"""Other people's search, behind one interface: `load_engine(...).open(dim)` gives a `Store`.

`isolated(...)` loads an engine so that nothing it does can hang or end the caller.
"""

from rankproof.engines.isolation import isolated
from rankproof.engines.loading import load_engine
from rankproof.engines.protocol import Breakdown, Engine, Refusal, Store
from rankproof.engines.traits import Capability, ScoreScale, Traits

__all__ = [
    "Breakdown",
    "Capability",
    "Engine",
    "Refusal",
    "ScoreScale",
    "Store",
    "Traits",
    "isolated",
    "load_engine",
]
