"""Vectors as 8-bit codes, with the float32 terms that bound what the codes leave out.

With z an item and v a query, both in the frame (`exact.frame`), a score rises with

    merit = amount * bias + v · z

and the tile's error is at most Σ terms[j] * weights[j] over the four error terms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rankproof.exact.kernels.compiling import inline, kernel, routine, variable
from rankproof.exact.kernels.finer import encode_finer, most_from_residual
from rankproof.exact.kernels.lanes import (
    WIDTH,
    Array,
    as_bytes,
    fused,
    lane,
    load,
    load_pairs,
    magnitude,
    nearest_integer,
    store,
    total,
    where_less,
    zeros,
)
from rankproof.exact.kernels.sparse import mark_occupied
from rankproof.exact.kernels.tile import DIGIT_RATIO, PANEL, glance

COSINE, DOT, L2 = range(3)
SCALE, CODED_LENGTH, RESIDUAL, LENGTH, BIAS_SIZE, BIAS, FIRST_HEAVY = range(7)
"""The order of the terms. Those from CODED_LENGTH to BIAS_SIZE are the error terms."""
ERROR_TERMS = BIAS - CODED_LENGTH
ITEM_LEVELS = 127
_FLOOR = 2.0**-48  # Added to every error term, to outweigh anything lost to underflow.
_LONGEST = 2.0**40  # Beyond this length float32 could overflow, so no bound is claimed.


class Coding(NamedTuple):
    """What items and queries must agree on."""

    metric: int
    exponent: int
    origins: Array
    heavy: Array
    directions: Array
    path: int
    item_offset: int
    query_levels: int


class Panels(NamedTuple):
    """The items' codes. Each array but `finer` has a row per panel."""

    words: Array
    terms: Array
    finer: Array
    occupied: Array
    worst: Array
    """At least each error term of the panel's items. Empty if the items have words."""
    origins: Array
    """Which of the origins the panel's items are centred on."""


@kernel
def encode_items(
    vectors: Array, rows: Array, places: Array, centred: Array, coding: Any, arrays: Any
) -> int:
    """Encode some rows into those places of the panels. Returns how many got no finite bound."""
    frame, panels = Coding(*coding), Panels(*arrays)
    unbounded = 0
    for position in range(len(rows)):
        vector, (panel, item) = vectors[rows[position]], divmod(places[position], PANEL)
        power, factor = math.ldexp(1.0, -frame.exponent), 1.0
        if frame.metric == COSINE:
            power, factor = _normaliser(vector)
        origin = frame.origins[panels.origins[panel]]
        squares, along = _centre(vector, power, factor, origin, 1.0, centred)
        bias = -0.5 * squares if frame.metric == L2 else along
        words, own = panels.words[panel, :, item], panels.terms[panel, :, item]
        _describe(centred, squares, bias, frame, variable(ITEM_LEVELS), 4 * len(words), own)
        _quantise(centred, np.float64(own[SCALE]), frame.item_offset, words, own)
        encode_finer(centred, np.float64(own[SCALE]), panels.finer[places[position]])
        mark_occupied(vector, item, panels.occupied[panel])
        if not squares <= _LONGEST**2:
            own[LENGTH] = np.inf
            unbounded += 1
        worst = panels.worst[panel]
        for term in range(len(worst)):
            worst[term] = max(worst[term], own[CODED_LENGTH + term])
    return unbounded


@routine
def encode_query(
    vector: Array,
    frame: Coding,
    which_origin: int,
    digits: int,
    centred: Array,
    coded: Array,
    words: Array,
    weights: Array,
    state: Any,
) -> None:
    """Fill in one query's codes and weights, and the part of `state` that `cuts` reads.

    `coded` is empty, or gets the values that the codes stand for.
    """
    origin = frame.origins[which_origin]
    if frame.metric == L2:
        power, factor = math.ldexp(1.0, -frame.exponent), 1.0
        amount, constant, reach = 1.0, 0.0, 0.0
    else:
        power, factor = _normaliser(vector)
        factor = factor if factor < np.inf else 1.0  # A zero query, under dot.
        reach = math.sqrt(squared_length(origin, 1.0))
        constant = _centre(vector, power, factor, origin, 0.0, centred)[1]
        amount = constant / reach**2 if reach > 2.0**-20 else 0.0
    squares = _centre(vector, power, factor, origin, amount, centred)[0]
    _describe(
        centred, squares, amount, frame, frame.query_levels, 4 * (words.shape[1] - 1), weights
    )
    for position in range(len(coded)):
        coded[position] = centred[position]
    for digit in range(digits):
        scale = np.float64(weights[SCALE]) / (DIGIT_RATIO if digit else 1)
        code_sum = _quantise(centred, scale, variable(0), words[digit, :-1], weights)
        words[digit, -1] = -frame.item_offset * code_sum

    float64_error = (len(vector) + 16) * 2.0**-50
    float32_error = (len(weights) + 8) * 2.0**-23
    span = math.sqrt(squares) + abs(amount) * reach
    coded_length, residual = weights[CODED_LENGTH], weights[RESIDUAL]
    weights[CODED_LENGTH] = residual * (1 + 2.0**-10)
    weights[RESIDUAL] = (coded_length + residual) * (1 + 2.0**-10)
    weights[BIAS_SIZE] *= float32_error
    weights[LENGTH] *= float32_error
    state.factor, state.coded_length = factor, coded_length
    state.exponent = frame.exponent
    if frame.metric == L2:
        state.constant, state.slack = -0.5 * squares, float64_error * squares
    else:
        state.constant, state.slack = constant, float64_error * span * reach
        weights[LENGTH] += float64_error * span
        state.exponent -= math.frexp(power)[1] - 1
    if frame.metric == COSINE:  # Both lengths of 1 are off by a rounding error.
        state.slack += float64_error
    if not squares <= _LONGEST**2:
        state.constant, state.slack = 0.0, np.inf


@inline
def error_of(errors: Array, weights: Array) -> Any:
    """Half the width of an item's interval, in float32, from its error terms."""
    error = np.float32(0)
    for term in range(ERROR_TERMS):
        error += errors[term] * weights[CODED_LENGTH + term]
    return error


@inline
def next_in_reach(
    start: int, stop: int, panels: Panels, weights: Array, cut: Any, uppers: Array
) -> tuple[int, int, Any]:
    """Stands in for the tile, for one query and items without words, which are mostly error terms.

    Giving each item its panel's worst error saves reading those. Returns the first of the panels
    with an item that reaches `cut`, or else `stop`, and that panel's mask and error.
    """
    for panel in range(np.uint64(start), np.uint64(stop)):
        error = error_of(panels.worst[panel], weights)
        mask = glance(panels.terms[panel], weights, BIAS, error, cut, uppers)
        if mask:
            return np.int64(panel), mask, error  # type: ignore[return-value]
    return stop, 0, np.float32(0)


@inline
def finer_upper(
    upper: float, terms: Array, coded: Array, state: Any, words: Array, upcoming: Array
) -> float:
    """`upper`, with what the finer bits tell of the item's residual in place of its worst case."""
    most = most_from_residual(coded, state.coded_length, np.float64(terms[SCALE]), words, upcoming)
    return float(upper - state.coded_length * terms[RESIDUAL] + most)


@routine
def squared_length(vector: Array, power: float) -> float:
    squares = zeros()
    for start in range(0, len(vector), WIDTH):
        values = load(vector, start) * power
        squares = fused(values, values, squares)
    return float(total(squares))


@inline
def _normaliser(vector: Array) -> tuple[float, float]:
    """A power of two and a factor that, applied in turn, bring `vector` to length 1."""
    power, squares = 1.0, squared_length(vector, 1.0)
    if not 2.0**-600 <= squares <= 2.0**600:
        power = 2.0**600 if squares < 1 else 2.0**-600
        squares = squared_length(vector, power)
    return power, 1 / math.sqrt(squares)


@routine
def _centre(
    vector: Array, power: float, factor: float, origin: Array, amount: float, centred: Array
) -> tuple[float, float]:
    """Scale `vector` and subtract `amount * origin`. Returns its dot with itself and origin."""
    squares = along = zeros()
    for start in range(0, len(vector), WIDTH):
        centre = load(origin, start)
        values = fused(centre, -amount, load(vector, start) * power * factor)
        store(centred, start, values)
        squares = fused(values, values, squares)
        along = fused(values, centre, along)
    return total(squares), total(along)


@routine
def _describe(
    centred: Array,
    squares: float,
    bias: float,
    frame: Coding,
    levels: int,
    coded: int,
    terms: Array,
) -> None:
    """Write the terms of a centred vector, and leave in it the `coded` values that get codes."""
    if not squares <= _LONGEST**2:
        squares = bias = 0.0
        for position in range(len(centred)):
            centred[position] = 0.0
    heavy, directions = frame.heavy, frame.directions
    for position in range(len(heavy)):
        terms[FIRST_HEAVY + position] = centred[heavy[position]]
        centred[heavy[position]] = 0.0
    for position in range(len(directions)):
        terms[FIRST_HEAVY + len(heavy) + position] = _take_out(directions[position], centred)

    peaks = coded_squares = zeros()
    for start in range(0, coded, WIDTH):
        values = load(centred, start)
        coded_squares = fused(values, values, coded_squares)
        peaks = where_less(peaks, magnitude(values), magnitude(values), peaks)
    peak = 0.0
    for position in range(WIDTH):
        peak = max(peak, lane(peaks, position))
    terms[SCALE] = peak / levels + _FLOOR
    terms[CODED_LENGTH] = math.sqrt(total(coded_squares)) + _FLOOR
    terms[LENGTH] = math.sqrt(squares) + _FLOOR
    terms[BIAS_SIZE] = abs(bias) + _FLOOR
    terms[BIAS] = bias


@inline
def _take_out(direction: Array, values: Array) -> float:
    """Remove from `values` their part along a unit vector, and return its signed length."""
    even = odd = zeros()
    for start in range(0, len(direction), 2 * WIDTH):
        left, right, next_left, next_right = load_pairs(direction, start, values)
        even, odd = fused(left, right, even), fused(next_left, next_right, odd)
    along = total(even + odd)
    for start in range(0, len(values), WIDTH):
        store(values, start, fused(load(direction, start), -along, load(values, start)))
    return float(along)


@routine
def _quantise(values: Array, scale: float, offset: int, words: Array, terms: Array) -> int:
    """Round `values` to multiples of `scale`, leaving the residual. Returns the codes' sum."""
    squares = code_sums = zeros()
    for word in range(0, len(words), 2):
        part = load(values, 4 * word)
        codes = nearest_integer(part * (1 / scale))
        residual = fused(codes, -scale, part)
        store(values, 4 * word, residual)
        squares = fused(residual, residual, squares)
        code_sums += codes
        packed = as_bytes(codes + float(offset))
        words[word], words[word + 1] = packed, packed >> 32
    terms[RESIDUAL] = math.sqrt(total(squares)) + _FLOOR
    return int(total(code_sums))
