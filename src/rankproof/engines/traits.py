"""What an engine declares about itself. Plain data, so it can be saved and sent as JSON."""

import math
from enum import StrEnum
from typing import Annotated, Any, Literal

import msgspec

from rankproof.contract import MAX_DIM, Metric, SetupError, direction
from rankproof.judging.scales import SCALES as SCALES
from rankproof.judging.scales import ScoreScale as ScoreScale

_Count = Annotated[int, msgspec.Meta(gt=0)]
_Error = Annotated[float, msgspec.Meta(gt=0)]


class Capability(StrEnum):
    """What a store offers beyond `upsert` and `search(query, k)`."""

    THRESHOLD = "threshold"  # search(threshold=...), on the engine's own score scale
    DELETE = "delete"  # delete(ids)
    BATCH = "batch"  # search_many(queries, k)
    FILTER = "filter"  # search(allowed=[ids])
    WHERE = "where"  # search(where={column: value}), over an existing collection's metadata
    PAGING = "paging"  # search(offset=...)
    METADATA = "metadata"  # items may be (id, vector, metadata)
    READ = "read"  # read() yields the stored items
    FETCH = "fetch"  # fetch(ids) yields those of them that are stored
    WAIT = "wait"  # wait() returns once earlier writes are visible
    INDEX_PROOF = "index-proof"  # index_used() says whether the last search used the index
    ARRAYS = "arrays"  # vectors may be passed as NumPy rows, not only as lists


class Traits(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    version: str | None = None
    metric: Metric = "cosine"
    scale: ScoreScale = ScoreScale()
    dim: _Count | None = None
    """Set only for an engine that is built for one dimension."""
    max_dim: _Count = MAX_DIM
    id_type: Literal["str", "int"] = "str"
    precision: Literal["float64", "float32", "float16", "bfloat16", "int8"] | _Error | None = None
    """A number format or an absolute error. None means that it is to be measured."""
    approximate: bool = False
    capabilities: frozenset[Capability] = frozenset()
    emulated: dict[str, str] = {}
    """What an adapter does on the engine's behalf, and why. Checks of it are skipped."""
    stateless: bool = False
    """A function: it is handed every candidate on each search."""
    read_only: bool = False
    """It searches data that it already holds, and is never written to."""

    @property
    def higher_is_better(self) -> bool:
        return direction(self.metric) * self.scale.slope > 0

    @property
    def score_range(self) -> tuple[float, float]:
        """The least and the greatest score that it can rightly report."""
        ends = {"cosine": (-1.0, 1.0), "dot": (-math.inf, math.inf), "l2": (0.0, math.inf)}
        low, high = sorted(map(self.scale.report, ends[self.metric]))
        return low, high


def declared_traits(declarations: dict[str, Any]) -> Traits:
    """Validate an engine's declarations. `scale` may be a name from SCALES."""
    fields = {key: value for key, value in declarations.items() if value is not None}
    if isinstance(fields.get("scale"), str):
        if fields["scale"] not in SCALES:
            raise SetupError(
                f"{fields['name']}: scale {fields['scale']!r} is not one of {', '.join(SCALES)}."
            )
        fields["scale"] = SCALES[fields["scale"]]
    if fields.get("id_type") in (str, int):
        fields["id_type"] = fields["id_type"].__name__
    if "version" in fields:
        fields["version"] = str(fields["version"])
    try:
        traits = msgspec.convert(fields, Traits, strict=False, from_attributes=True)
    except msgspec.ValidationError as error:
        raise SetupError(f"{fields['name']}: invalid declaration: {error}") from error
    if not traits.scale.slope or (traits.scale.squared and traits.metric != "l2"):
        raise SetupError(f"{traits.name}: its scale doesn't keep the order of {traits.metric}.")
    return traits
