"""The steps of a scan, taken one at a time."""

import numpy as np
from numba import njit

from rankproof.contract import direction, reference
from rankproof.exact.kernels import cuts, encoding
from rankproof.exact.kernels.tile import PANEL, TILE_ROWS, tile
from rankproof.exact.kernels.workspace import STATE


@njit
def bounds_of(query, frame, panels, shape):
    """What the scan would compute for one panel: upper and lower merits, and the query's state.

    `shape` is the tile's. With a height of 0, the glance stands in for it.
    """
    codes, terms = panels.words[0], panels.terms[0]
    words = np.zeros((TILE_ROWS, 2, len(codes) + 1), np.int32)
    weights = np.zeros((TILE_ROWS, len(terms)), np.float32)
    uppers = np.zeros((TILE_ROWS, PANEL), np.float32)
    states, centred = np.zeros(1, STATE), np.empty(frame.origins.shape[1])
    encoding.encode_query(
        query,
        frame,
        panels.origins[0],
        shape[1],
        centred,
        centred[:0],
        words[0],
        weights[0],
        states[0],
    )
    limits, masks = np.zeros(TILE_ROWS, np.float32), np.zeros(TILE_ROWS, np.int64)
    errors = np.empty(PANEL, np.float32)
    if shape[0]:
        tile(frame.path, 0, shape, 0, (codes, terms, words, weights, limits, uppers, masks))
        for item in range(PANEL):
            errors[item] = encoding.error_of(terms[encoding.CODED_LENGTH :, item], weights[0])
    else:
        no_cut = np.float32(-np.inf)
        errors.fill(encoding.next_in_reach(0, 1, panels, weights[0], no_cut, uppers)[2])
    lowers = np.empty(PANEL, np.float32)
    for item in range(PANEL):
        lowers[item] = uppers[0, item] - (errors[item] + errors[item])
    return uppers[0], lowers, states


@njit
def translate(lower, score, metric, states):
    return cuts.score_at_least(lower, metric, states[0]), cuts.merit_to_tie(
        score, metric, 0.0, states[0]
    )


def signed_scores(query, vectors, metric):
    query = reference.exact(query.tolist())
    scores = [reference.score(metric, query, reference.exact(row)) for row in vectors.tolist()]
    return direction(metric) * np.array(scores)
