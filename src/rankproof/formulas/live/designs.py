"""The vectors with which an engine is probed before anything is known of it."""

from collections.abc import Iterator, Sequence

import numpy as np

from rankproof.formulas.live.recorder import Batch
from rankproof.formulas.measures import Array, length
from rankproof.formulas.table import Metadata, is_number, plain_cells

SIZES = (64.0, 8.0, 1.0)
"""Of the elements of extreme vectors. A smaller size is for an engine that refuses a larger."""
_SHORTEST = 0.01


class Designer:
    """Every element is a float32, so that an engine that stores those gets what was sent."""

    def __init__(
        self, dim: int, examples: Sequence[Metadata] | None, anchors: Array | None
    ) -> None:
        """Metadata is drawn from `examples`. `anchors` are vectors that the engine holds."""
        self.dim = dim
        self.unit_only = False
        self.rng = np.random.default_rng(0)
        self._examples = examples and [plain_cells(row) for row in examples]
        self._anchors = anchors

    def survey(self, queries: int, candidates: int) -> Batch:
        """Lengths, shapes and angles vary independently, with cosines from -1 to 1."""
        themes = self.rng.standard_normal((2, self.dim))

        def draw(count: int) -> Array:
            shapes = self.rng.uniform(0.6, 1.8, (count, 1))
            noise = self.rng.standard_normal((count, self.dim))
            noise = _unit(np.sign(noise) * np.abs(noise) ** shapes)
            if self._anchors is None:
                shared = _unit(self.rng.standard_normal((count, 2)) @ themes)
            else:
                chosen = self._anchors[self.rng.integers(len(self._anchors), size=count)]
                shared = _unit(chosen + 1e-30) * self.rng.choice([1, 1, -1], (count, 1))
            turn = self.rng.uniform(0.15, 1.2, (count, 1))
            lengths = np.geomspace(0.25 if count > 1 else 1.3, 4, count)[
                self.rng.permutation(count), None
            ]
            return _unit(np.cos(turn) * shared + np.sin(turn) * noise) * lengths

        return self.batch(draw(queries), draw(candidates))

    def extremes(self, size: float) -> Iterator[Batch]:
        """Every element is far out at once, in one vector upward and in its negative downward.

        So a few vectors cross any threshold on any one element. Each query also meets vectors
        close to itself, where a score that fades with distance can still be read.
        """
        signs = self._signs(1)[0]
        for query in (signs * size, -signs * size, signs * _SHORTEST / self.dim**0.5):
            ladder = np.geomspace(size, _SHORTEST / self.dim**0.5, 24)[:, None] * self._signs(24)
            near = query + self._nudges(6) * min(1, float(np.abs(query).max()))
            candidates = np.vstack(
                [near[:3], ladder[:2], -ladder[:2], near[3:], -near, ladder[2:], -ladder[2:]]
            )
            yield self.batch(query[None], candidates)
        plain = self.survey(1, 1).queries
        ladder = np.geomspace(size, _SHORTEST / self.dim**0.5, 60)[:, None] * self._signs(60)
        paired = np.stack([ladder, -ladder], axis=1).reshape(-1, self.dim)
        yield self.batch(plain, np.vstack([paired, plain + self._nudges(8) / 30]))

    def spikes(self, size: float) -> Batch:
        """One element at a time stands out, upward and then downward."""
        ordinary = self.survey(1, 1)
        base = _unit(ordinary.queries) / 2 + _unit(ordinary.candidates) / 4
        steps = np.eye(self.dim, dtype=np.float32) * min(size, 2)
        return self.batch(ordinary.queries, np.vstack([base + steps, base - steps]))

    def around(self, query: Array, candidate: Array, queries: int) -> Batch:
        """Vectors that share about half of their elements with a pair that isn't explained.

        Whatever sets the pair apart is then in about half of them, which singles it out.
        """
        ordinary = self.survey(queries, 96)

        def blend(odd: Array, plain: Array) -> Array:
            kept = np.where(self.rng.random(plain.shape) < 0.5, odd, plain)
            return kept * np.exp(self.rng.normal(0, 0.3, (len(plain), 1)))

        asked = np.vstack([query, blend(query, ordinary.queries[1:])])
        # Each query also meets a candidate as near as the pair's, should scores fade with distance.
        beside = asked + (candidate - query)
        return self.batch(asked, np.vstack([beside, blend(candidate, ordinary.candidates)]))

    def batch(self, queries: Array, candidates: Array) -> Batch:
        if self.unit_only:
            queries, candidates = _unit(queries), _unit(candidates)
        q, c = (each.astype(np.float32).astype(np.float64) for each in (queries, candidates))
        return Batch(q, c, self.metadata(len(c)))

    def metadata(self, count: int) -> list[Metadata] | None:
        """Each field is drawn on its own. Numbers also fall between those of the examples."""
        if not self._examples:
            return None
        columns = {}
        for name in dict.fromkeys(name for row in self._examples for name in row):
            cells = [row.get(name) for row in self._examples]
            drawn = [cells[at] for at in self.rng.integers(len(cells), size=count)]
            if all(is_number(cell) and not isinstance(cell, bool) for cell in cells):
                between = self.rng.uniform(min(cells), max(cells), count)  # type: ignore[type-var, arg-type]
                whole = all(isinstance(cell, int) for cell in cells)
                drawn[1::2] = (np.rint(between).astype(int) if whole else between).tolist()[1::2]
            columns[name] = drawn
        return [
            {name: cells[at] for name, cells in columns.items() if cells[at] is not None}
            for at in range(count)
        ]

    def _signs(self, count: int) -> Array:
        """Of slightly unequal size, so that the norms and the elements can be told apart."""
        shape = (count, self.dim)
        return self.rng.choice([-1, 1], shape) * self.rng.uniform(0.8, 1, shape)  # type: ignore[no-any-return]

    def _nudges(self, count: int) -> Array:
        sizes = np.geomspace(0.1, 1.5, count)[:, None]
        return _unit(self.rng.standard_normal((count, self.dim))) * sizes


def _unit(vectors: Array) -> Array:
    return vectors / length("norm2", vectors)[:, None]
