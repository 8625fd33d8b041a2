"""The acceptance suite as static cases with answers, for code that Python can't reach.

`exact_vectors` feeds the families of `checks`, or their stand-ins in `families`, with vectors whose
scores need no rounding. `suite` and `steps` turn their cases into the `schema`, `answers` works out
what each search may return, and `exactness` keeps out any search whose scores would round.
"""

from rankproof.exports.suite import Target
from rankproof.exports.writers import export_json, export_swift

__all__ = ["Target", "export_json", "export_swift"]
