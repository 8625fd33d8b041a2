"""The scales on which engines report a metric."""

from typing import Any

import msgspec


class ScoreScale(msgspec.Struct, frozen=True):
    """A documented score: `offset + slope * value`, where the value may be squared first."""

    offset: float = 0.0
    slope: float = 1.0
    squared: bool = False

    def report(self, value: Any) -> Any:
        """What the engine should report for a metric value, or an array of them."""
        return self.offset + self.slope * (value * value if self.squared else value)


SCALES = {
    "score": ScoreScale(),
    "-score": ScoreScale(slope=-1.0),
    "1-score": ScoreScale(1.0, -1.0),
    "(1+score)/2": ScoreScale(0.5, 0.5),
    "score^2": ScoreScale(squared=True),
}
