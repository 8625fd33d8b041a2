"""Every check: its id, its promise, the cases that test it, and the faults that fail it.

Checks share families. A family runs once; its wrong results go to the checks of kind `result`, and
each breach of the contract goes to the check that names it. So an engine that only orders ties its
own way fails no `result` check, and a contract check never fails for another rule's sake.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rankproof.checks.cases import Case
from rankproof.checks.families import bad_input, edges, features, geometry, numbers, order, state
from rankproof.checks.findings import Breach
from rankproof.checks.plan import Draw, Plan
from rankproof.checks.report import Kind
from rankproof.engines import Capability

Family = Callable[[Draw], Iterator[Case]]
Obstacle = Callable[[Plan], str | None]
"""Gives the reason to skip a check, if there is one."""


@dataclass(frozen=True)
class Check:
    id: str
    promise: str
    families: tuple[Family, ...]
    breaches: tuple[Breach, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def kind(self) -> Kind:
        return "contract" if self.breaches else "result"

    def reason_to_skip(self, plan: Plan) -> str | None:
        return next(filter(None, (obstacle(plan) for obstacle in self.obstacles)), None)


def _native(*features: str) -> Obstacle:
    def obstacle(plan: Plan) -> str | None:
        emulated = plan.traits.emulated
        return next((f"emulated: {emulated[name]}" for name in features if name in emulated), None)

    return obstacle


def _needs(capability: Capability) -> Obstacle:
    def obstacle(plan: Plan) -> str | None:
        if capability not in plan.traits.capabilities:
            return f"the engine has no {capability}"
        return _native(capability)(plan)

    return obstacle


def _unless(applies: Callable[[Plan], object], reason: str) -> Obstacle:
    return lambda plan: None if applies(plan) else reason


THRESHOLD = _needs(Capability.THRESHOLD)
_DELETE = _needs(Capability.DELETE)
_ORDER = _native("order", "ids")
_VALIDATION = _native("validation")
_COSINE = _unless(lambda plan: plan.traits.metric == "cosine", "a zero vector is valid here")
_DATA = _unless(lambda plan: plan.data, "no --data was given")
_EXACT_TIES = _unless(lambda plan: plan.in_floats, "its arithmetic is never exact")
_TEXT_IDS = _unless(lambda plan: plan.traits.id_type == "str", "its ids are integers")
_ANY_DIM = _unless(lambda plan: not plan.traits.dim, "it is built for one dimension")
_BOUNDED = _unless(lambda plan: plan.traits.metric != "dot", "a dot product has no bounds")


def _check(
    check_id: str, promise: str, *parts: Family | Breach, skip: tuple[Obstacle, ...] = ()
) -> Check:
    families = tuple(part for part in parts if not isinstance(part, Breach))
    breaches = tuple(part for part in parts if isinstance(part, Breach))
    return Check(check_id, promise, families, breaches, skip)


_MAGNITUDES = (numbers.small, numbers.huge, numbers.tiny, numbers.mixed_magnitudes)
_THRESHOLDS = (edges.round_thresholds, edges.thresholds)
_ID_AND_CUT = (Breach.TIE_ORDER, Breach.TIE_AT_CUT)

# fmt: off
CHECKS = (
    _check("answers-a-search", "A plain search returns (id, score) pairs.", geometry.first_search),
    _check("scores-match-metric", "Scores are the declared metric, on the declared scale.",
           geometry.plain_scores),
    _check("precision-is-declared", "Scores aren't rounded more coarsely than declared.",
           geometry.plain_scores, Breach.ROUNDED),
    _check("directions", "Same, opposite and orthogonal directions score and rank rightly.",
           geometry.directions),
    _check("positive-scaling", "Scaling a vector changes its scores only as the metric says.",
           geometry.lengths, geometry.one_long_row),
    _check("any-dimension", "Results are exact from 1 to 4,096 dimensions, odd remainders too.",
           geometry.dimensions),
    _check("any-corpus-size", "No item is lost at the edge of a block, from 1 to 10,007 items.",
           geometry.sizes, geometry.long_rows),
    _check("finds-neighbours", "The top 10 of 2,100 items are exact, or reach the minimum recall.",
           geometry.neighbours),
    _check("large-k", "A k of 100 and more gives the whole true list.", geometry.large_k),

    _check("input-order", "Results don't depend on the order in which items are given.",
           order.input_orders),
    _check("rebuild", "Results survive a rebuild, in one write or in several.", order.rebuilds),
    _check("repeated-queries", "Each of over a thousand searches of one store is right.",
           order.many_queries),
    _check("ties-lose-nothing", "Tied and duplicate items all come back, once each.", order.ties),
    _check("ties-follow-id", "Equal scores come in ascending id order.",
           order.ties, order.many_queries, features.batched_ties, Breach.TIE_ORDER, skip=(_ORDER,)),
    _check("ties-at-cut", "A tie across the cut at k goes to the smaller id.",
           order.ties, features.batched_ties, Breach.TIE_AT_CUT,
           skip=(_ORDER, _native("k"), _EXACT_TIES)),
    _check("ties-are-stable", "Ties don't change with input order, repetition or a rebuild.",
           order.input_orders, order.rebuilds, Breach.TIE_UNSTABLE,
           skip=(_native("order"), _EXACT_TIES)),
    _check("ids-survive", "Ids come back as given: case, digits, punctuation and non-ASCII too.",
           order.awkward_ids, order.ids_as_arguments),
    _check("id-order", "Ids are ordered by code point, or by value if they are integers.",
           order.awkward_ids, *_ID_AND_CUT, skip=(_ORDER,)),
    _check("near-ties", "The smallest gap decides: the comparator has no tolerance.",
           order.near_ties),

    _check("k-limits-hits", "Every k gives the best k items, and no more.",
           edges.every_k, edges.k_edges, edges.negative_k, skip=(_native("k"),)),
    _check("k-zero", "k=0 gives no hits.", edges.k_edges, Breach.K_ZERO, skip=(_native("k"),)),
    _check("k-negative", "A negative k is refused.",
           edges.negative_k, Breach.ACCEPTED, skip=(_native("k"),)),
    _check("k-above-count", "A k above the count gives every item; an empty store gives none.",
           edges.k_edges, Breach.K_ABOVE_COUNT, skip=(_native("k"),)),
    _check("threshold-cuts", "A threshold keeps what clearly meets it, and drops what doesn't.",
           *_THRESHOLDS, edges.invalid_thresholds, skip=(THRESHOLD,)),
    _check("threshold-is-inclusive", "A score equal to the threshold is a hit, at 0 and ±1 too.",
           *_THRESHOLDS, edges.parallel_vectors, Breach.EXCLUSIVE, skip=(THRESHOLD,)),
    _check("threshold-is-sharp", "A threshold one step above or below a score decides it.",
           *_THRESHOLDS, Breach.BLURRED, skip=(THRESHOLD,)),
    _check("threshold-in-range", "A threshold that is not finite, or no cosine, is refused.",
           edges.invalid_thresholds, Breach.ACCEPTED, skip=(THRESHOLD,)),
    _check("finds-itself", "A stored vector, or a multiple of it, ranks as it should.",
           edges.parallel_vectors),
    _check("scores-in-range", "A cosine stays within [-1, 1], and a distance is never negative.",
           edges.parallel_vectors, geometry.directions, Breach.OUT_OF_RANGE, skip=(_BOUNDED,)),

    _check("no-epsilon", "Short vectors score rightly: no epsilon is in the denominator.",
           numbers.small),
    _check("overflow", "Huge vectors are scored rightly, or refused.",
           numbers.huge, numbers.mixed_magnitudes),
    _check("underflow", "Tiny and subnormal vectors are scored rightly, or refused.", numbers.tiny),
    _check("any-magnitude", "No magnitude is refused that the engine's format can work with.",
           *_MAGNITUDES, Breach.REFUSED_EXTREME),
    _check("negative-vectors", "All-negative vectors and all-negative scores rank rightly.",
           numbers.negative),
    _check("unusual-vectors", "Sparse, constant, zero-sum and narrow-cone vectors rank rightly.",
           numbers.unusual, numbers.long_and_sparse),
    _check("similar-queries", "Near-identical queries each get their own answer.",
           numbers.similar_queries),

    _check("rejects-wrong-shape", "An empty, short or long vector is refused, in any position.",
           bad_input.shapes, Breach.ACCEPTED, skip=(_VALIDATION,)),
    _check("rejects-non-finite", "NaN and infinity are refused, in any position.",
           bad_input.non_finite, Breach.ACCEPTED),
    _check("rejects-zero-vector", "Under cosine a zero vector is refused, in any position.",
           bad_input.zeros, Breach.ACCEPTED, skip=(_COSINE,)),
    _check("rejects-empty-id", "An empty id is refused.",
           bad_input.empty_ids, Breach.ACCEPTED, skip=(_TEXT_IDS, _native("ids"))),
    _check("rejects-repeated-id", "A repeated id is refused, or in a store the last one wins.",
           bad_input.repeated_ids, Breach.ACCEPTED, skip=(_native("duplicates"),)),
    _check("dimension-limit", "The largest dimension (16,384) works, and one more is refused.",
           bad_input.dimension_limit, Breach.ACCEPTED, Breach.REFUSED_EXTREME, skip=(_ANY_DIM,)),
    _check("validates-before-cutting", "Bad input is refused at k=0 and with no items, too.",
           bad_input.before_the_cut, Breach.ACCEPTED),
    _check("survives-non-finite", "NaN and infinity yield no bad hit, and spoil no healthy row.",
           bad_input.non_finite),
    _check("survives-zero-vector", "A zero vector never ranks first, scores NaN or spoils a row.",
           bad_input.zeros, skip=(_COSINE,)),
    _check("survives-bad-input", "Wrong shapes and bad ids leave the healthy rows right.",
           bad_input.shapes, bad_input.empty_ids, bad_input.repeated_ids,
           bad_input.dimension_limit, bad_input.before_the_cut),
    _check("index-survives-bad-row", "One bad row among 300 costs the healthy rows nothing.",
           bad_input.poisoned_index),

    _check("sees-new-items", "An item is found as soon as it has been written.", state.additions),
    _check("upsert-replaces", "A new vector for an id replaces the old one, and any cache of it.",
           state.replacements, state.late_changes, skip=(_native("upsert"),)),
    _check("delete-removes", "A deleted item is gone, the rest stay, and its id can return.",
           state.deletions, skip=(_DELETE,)),
    _check("random-sequences", "Seeded runs of upsert, delete and search match a model.",
           state.sequences),
    _check("heavy-churn", "Every live item is found after most have been deleted or replaced.",
           state.churn, state.bulk_writes, skip=(_DELETE,)),

    _check("batch-equals-single", "A batch of up to 5,001 queries answers as single ones do.",
           features.batches, features.batched_ties, skip=(_needs(Capability.BATCH),)),
    _check("filters", "A filter gives the best allowed items, down to 1% of the store.",
           features.filters, skip=(_needs(Capability.FILTER),)),
    _check("pages-join-up", "Pages join up to the top k, also where ties straddle them.",
           features.pages, skip=(_needs(Capability.PAGING),)),
    _check("data-matches-exact", "Searches of your own vectors are right.",
           features.user_data, skip=(_DATA,)),
    _check("data-ties-follow-id", "Equal scores among your own vectors come in id order.",
           features.user_data, Breach.TIE_ORDER, skip=(_DATA, _ORDER)),
)
# fmt: on
