"""Scoring formulas to recover, and logs of them. Plain NumPy that shares nothing with `infer`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

DIMS = (4, 8, 16, 32, 64, 128, 384, 768, 1536)
KINDS = ("news", "blog", "faq", "wiki")


@dataclass
class Pairs:
    """Row-aligned queries and candidates. The rows of one list are next to each other."""

    q: np.ndarray
    c: np.ndarray
    lists: np.ndarray
    columns: dict[str, np.ndarray]

    @property
    def metadata(self) -> list[dict]:
        cells = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in cells]

    def take(self, rows: np.ndarray) -> "Pairs":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Pairs(self.q[rows], self.c[rows], self.lists[rows], columns)

    def by_list(self, function: Callable, values: np.ndarray) -> np.ndarray:
        pieces = np.split(values, np.flatnonzero(np.diff(self.lists)) + 1)
        return np.concatenate([function(piece) for piece in pieces])


@dataclass
class Formula:
    name: str
    score: Callable[[Pairs], np.ndarray]
    dim: int = 32
    uses_metadata: bool = False
    uses_list: bool = False
    step: float = 0.0
    """To which the score is rounded."""


def make_pairs(rng, dim: int, queries: int = 50, each: int = 20, lengths=(0.4, 2.5)) -> Pairs:
    """Vectors of varied length, with cosines over most of their range."""

    def scaled(vectors):
        wanted = np.exp(rng.uniform(*np.log(lengths), (len(vectors), 1)))
        return vectors * wanted / np.linalg.norm(vectors, axis=1, keepdims=True)

    rows = queries * each
    directions = np.repeat(rng.standard_normal((queries, dim)), each, axis=0)
    q = np.repeat(scaled(directions[::each]), each, axis=0)
    c = scaled(rng.standard_normal((rows, dim)) + directions * rng.normal(0.2, 0.7, (rows, 1)))
    columns = {
        "age": rng.uniform(0, 100, rows).round(1),
        "views": np.floor(rng.lognormal(4, 1.5, rows)),
        "kind": rng.choice(KINDS, rows),
    }
    return Pairs(q, c, np.repeat(np.arange(queries), each), columns)


def size(vectors, order=2):
    return np.linalg.norm(vectors, order, axis=1)


def dot(q, c):
    return (q * c).sum(axis=1)


def cos(q, c):
    return dot(q, c) / size(q) / size(c)


BASES = {
    "cos": cos,
    "dot": dot,
    "l2": lambda q, c: size(q - c),
    "l2sq": lambda q, c: size(q - c) ** 2,
    "l1": lambda q, c: size(q - c, 1),
    "linf": lambda q, c: size(q - c, np.inf),
    "signs": lambda q, c: ((q > 0) == (c > 0)).mean(axis=1),
}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def min_max(x):
    """A list of equal scores, as under a clamp, gets 1."""
    return (x - x.min()) / np.ptp(x) if np.ptp(x) else np.ones(len(x))


def ranks(x):
    return np.argsort(np.argsort(-x, kind="stable")) + 1.0


def documented() -> list[Formula]:
    """What engines are known to return."""

    def of(name, base, link, dim=32):
        return Formula(name, lambda p: link(BASES[base](p.q, p.c)), dim)

    def with_metadata(name, score):
        return Formula(name, lambda p: score(cos(p.q, p.c), p.columns), uses_metadata=True)

    def by_list(name, function):
        return Formula(name, lambda p: p.by_list(function, cos(p.q, p.c)), uses_list=True)

    def mystery(p):
        return cos(p.q, p.c) / size(p.q, np.inf) / np.where(p.c[:, 0] < 0, 3, 1)

    def fusion(p):
        return sum(1 / (60 + p.by_list(ranks, x)) for x in (cos(p.q, p.c), -BASES["l2"](p.q, p.c)))

    decays = {
        "linear": lambda u: np.maximum(0, 1 - 0.5 * u),
        "exponential": lambda u: 0.5**u,
        "Gaussian": lambda u: 0.5 ** (u * u),
    }
    found = [
        Formula("motivating case", mystery, 384),
        of("Lucene cosine", "cos", lambda x: (1 + x) / 2),
        of("Lucene dot", "dot", lambda x: np.maximum((1 + x) / 2, 0)),
        of("Lucene l2", "l2sq", lambda x: 1 / (1 + x)),
        of("Lucene inner product", "dot", lambda x: np.where(x >= 0, x + 1, 1 / (1 + abs(x)))),
        of("Elasticsearch bytes", "dot", lambda x: 0.5 + x / (32768 * 32)),
        of("OpenSearch l1", "l1", lambda x: 1 / (1 + x)),
        of("OpenSearch linf", "linf", lambda x: 1 / (1 + x)),
        of("Azure AI Search", "cos", lambda x: 1 / (2 - x)),
        of("Vespa angular", "cos", lambda x: 1 / (1 + np.arccos(x))),
        of("Vespa euclidean", "l2", lambda x: 1 / (1 + x)),
        of("cosine distance", "cos", lambda x: 1 - x),
        of("negative dot", "dot", lambda x: -x),
        of("dot distance", "dot", lambda x: 1 - x),
        of("squared l2", "l2sq", lambda x: x),
        of("l2", "l2", lambda x: x),
        of("Annoy angular", "cos", lambda x: np.sqrt(2 - 2 * x)),
        of("LangChain l2", "l2sq", lambda x: 1 - x / np.sqrt(2)),
        of("LangChain inner product", "dot", lambda x: np.where(x > 0, 1 - x, -x)),
        of("LlamaIndex over Chroma", "l2sq", lambda x: np.exp(-x)),
        of("Haystack dot", "dot", lambda x: sigmoid(x / 100)),
        of("binary quantisation", "signs", lambda x: x),
        with_metadata("LangChain time weighting", lambda x, m: x + 0.99 ** m["age"] + m["views"]),
        by_list("min-max", min_max),
        Formula("fusion of two ranks", fusion, uses_list=True),
    ]
    for k in (60, 59, 1):
        found.append(by_list(f"reciprocal rank, K={k}", lambda x, k=k: 1 / (k + ranks(x))))
    for name, decay in decays.items():
        for verb, combine in (("added", np.add), ("multiplied", np.multiply)):
            found.append(
                with_metadata(
                    f"Qdrant {name} decay, {verb}",
                    lambda x, m, f=decay, op=combine: op(x, f(abs(m["age"] - 30) / 25)),
                )
            )
    return found


def outside_the_language() -> list[Formula]:
    """No formula is right for these, however closely one comes."""
    scores = {
        "L3 distance": lambda p: size(p.q - p.c, 3),
        "correlation": lambda p: cos(*(v - v.mean(axis=1, keepdims=True) for v in (p.q, p.c))),
        "reversed dimensions": lambda p: cos(p.q, p.c[:, ::-1]),
        "a faint ripple": lambda p: cos(p.q, p.c) + 1e-4 * np.sin(40 * p.c[:, 3]),
        "a band of one element": lambda p: cos(p.q, p.c) + 0.1 * (abs(p.c[:, 1] - 0.1) < 0.002),
        "a gate on a sum": lambda p: cos(p.q, p.c) * np.where(p.c[:, 0] + p.c[:, 1] > 0.8, 2, 1),
        "a boost by hash": lambda p: cos(p.q, p.c) + 0.1 * (p.c[:, 0] * 1e9 % 1 < 0.005),
        "the median element": lambda p: cos(p.q, p.c) / np.median(abs(p.q), axis=1),
    }
    return [Formula(name, score) for name, score in scores.items()]


class Composer:
    """Draws one formula from the whole language."""

    def __init__(self, rng) -> None:
        self.rng = rng
        self.twists = rng.spawn(1)[0]
        self.dim = int(rng.choice(DIMS))
        self.pilot = make_pairs(rng, self.dim, 50, 6)
        self.parts: list[str] = []
        self.step = 0.0

    def compose(self) -> Formula:
        score = self.term()
        if self.chance(0.15):
            self.parts.append("plus")
            first, second, weight = score, self.term(), self.pick(0.2, 0.3, 0.5, 0.65)
            score = lambda p: (1 - weight) * first(p) + weight * second(p)  # noqa: E731
        stages = [self.vector_factor] * int(self.rng.choice(3, p=[0.4, 0.45, 0.15]))
        stages += [self.metadata_factor] * self.chance(0.3)
        stages += [self.gate] * int(self.rng.choice(3, p=[0.45, 0.38, 0.17]))
        stages += [self.finish] * self.chance(0.15)
        for stage in stages:
            score = stage(score)
        name = " ".join(self.parts)
        by_list = "min-max" in name or "rank" in name
        return Formula(name, score, self.dim, "metadata" in name, by_list, self.step)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def twist(self, name: str, probability: float) -> bool:
        """Whether to take a rarer form of a part. The rest of the formula stays as it would be."""
        is_taken = bool(self.twists.random() < probability)
        self.parts += [name] * is_taken
        return is_taken

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def choose(self, options: dict):
        name = self.pick(*options)
        self.parts.append(name)
        return options[name]

    def quantile(self, score, low: float, high: float) -> float:
        return float(f"{np.quantile(score(self.pilot), self.rng.uniform(low, high)):.2g}")

    def base(self):
        name = self.pick("cos", "cos", "dot", *BASES)
        measure, variant = BASES[name], self.rng.random()
        if variant < 0.12 and self.dim > 4:
            length = int(self.pick(self.dim // 2, self.dim // 4, self.rng.integers(3, self.dim)))
            self.parts.append(f"{name}[:{length}]")
            return name, lambda p: measure(p.q[:, :length], p.c[:, :length])
        if variant < 0.22 and name != "signs" and self.dim <= 128:
            weights = self.rng.uniform(0.3, 2, self.dim).round(2)
            self.parts.append(f"weighted-{name}")
            return name, lambda p: measure(p.q * weights, p.c * weights)
        if variant < 0.22 and name != "signs" and self.twist("fading-weights", 0.6):
            fading = np.exp(-np.arange(self.dim) / self.twists.choice([200, 500]))
            self.parts.append(name)
            return name, lambda p: measure(p.q * fading, p.c * fading)
        if variant < 0.35 and name == "cos":
            epsilon = self.pick(1e-6, 1e-3, 0.01, 0.1)
            self.parts.append(f"cos+{epsilon}")
            return "dot", lambda p: dot(p.q, p.c) / (size(p.q) * size(p.c) + epsilon)
        self.parts.append(name)
        return name, lambda p: measure(p.q, p.c)

    def term(self):
        name, base = self.base()
        is_distance = name.startswith("l")
        unit = float(f"{np.abs(base(self.pilot)).mean():.1g}") if is_distance else 1
        a, b = self.pick(0.5, 2, -1, 3, 10, 0.37), self.pick(1, 0.5, -0.25, 2)
        k, power = self.pick(0.5, 1, 2, 1.5) / unit, self.pick(0.5, 2, 3, 1.5)
        edge = self.quantile(base, 0.2, 0.6)
        links = {
            "plain": lambda x: x,
            "affine": lambda x: a * x + b,
            "exp": lambda x: np.exp((-k if is_distance else k / 2) * x),
            "sigmoid": lambda x: sigmoid(b - k * x if is_distance else 2 * k * x),
            "clamp": lambda x: np.maximum(x, edge),
            "branch": lambda x: np.where(x < edge, 0.3 * x, x + 0.5),
        }
        if name != "dot":
            shifted = (lambda x: x) if is_distance else (lambda x: 1 - x)
            links["reciprocal"] = lambda x: 1 / (abs(b) + shifted(x))
            links["log"] = lambda x: np.log(1 + k * shifted(x))
            links["power"] = lambda x: (x if is_distance else (1 + x) / 2) ** power
        if name == "cos":
            links["acos"] = lambda x: 1 - np.arccos(np.clip(x, -1, 1)) / np.pi
        link = self.choose(links)
        if self.parts[-1] == "clamp" and self.twist("from-above", 0.3):
            return lambda p: np.minimum(base(p), edge)
        if self.parts[-1] == "plain" and self.parts[-2] in BASES and name != "signs":
            offset, way = self.twists.choice([1, 59, 60]), -1 if is_distance else 1
            if self.twist("reciprocal-rank", 0.3):
                return lambda p: 1 / (offset + p.by_list(ranks, way * base(p)))
        if self.parts[-1] in ("exp", "sigmoid") and self.twist("of-base/norm2(c)", 0.15):
            return lambda p: link(base(p) / size(p.c))
        if link(base(self.pilot)).std() > 0.1 and self.twist("link-rounded", 0.04):
            return lambda p: link(base(p)).round(2)
        return lambda p: link(base(p))

    def quantity(self):
        side, order = self.pick("q", "c"), self.pick(1, 2, np.inf)
        if self.chance(0.65):
            return f"norm{order}({side})", lambda p: size(getattr(p, side), order)
        at = int(self.rng.integers(self.dim))
        return f"{side}[{at}]", lambda p: getattr(p, side)[:, at]

    def vector_factor(self, score):
        name, x = self.quantity()
        weight, power = self.pick(0.1, 0.25, -0.2, 0.5), self.pick(-1, -1, 1, -0.5, 0.5, 2, -2)
        stages = {f"+{name}": lambda p: score(p) + weight * x(p)}
        if name.startswith("norm"):
            stages[f"*{name}^{power}"] = lambda p: score(p) * x(p) ** power
            stages[f"/{name}"] = lambda p: score(p) / x(p)
            stages[f"/(1+{name})"] = lambda p: score(p) / (1 + x(p))
        else:
            stages[f"*(1+w{name})"] = lambda p: score(p) * (1 + weight * x(p))
            stages[f"*|{name}|"] = lambda p: score(p) * abs(x(p))
            stages["/sqrt(dim)"] = lambda p: score(p) / self.dim**0.5
        return self.choose(stages)

    def metadata_factor(self, score):
        life, weight = self.pick(7, 30, 45, 90), self.pick(0.05, 0.1, 0.3)
        boosts = self.rng.permutation([1, 1.2, 0.8, 1.5])
        boost = self.choose(
            {
                "metadata-decay": lambda m: 0.5 ** (m["age"] / life),
                "metadata-gauss": lambda m: np.exp(-(((m["age"] - 20) / (life + 20)) ** 2)),
                "metadata-log": lambda m: 1 + weight * np.log1p(m["views"]),
                "metadata-kind": lambda m: boosts[np.argmax(m["kind"][:, None] == KINDS, axis=1)],
            }
        )
        if self.parts[-1] == "metadata-decay" and self.twist("linear", 0.3):
            boost = lambda m: np.maximum(0, 1 - m["age"] / (life + 20))  # noqa: E731
        combine = self.choose({"times": np.multiply, "added": np.add})
        return lambda p: combine(score(p), boost(p.columns))

    def gate(self, score):
        name, x = self.quantity() if self.chance(0.5) else (None, None)
        if name is None and self.chance(0.4):
            column = self.pick("age", "views")
            name, x = f"metadata-{column}", lambda p: p.columns[column]
        elif name is None:
            at = int(self.rng.integers(self.dim))
            name, x = f"c[{at}]", lambda p: p.c[:, at]
        rare = "q" not in name and self.chance(0.25)
        edge = self.quantile(x, *((0.03, 0.08) if rare else (0.3, 0.7)))
        factor, offset = self.pick(1 / 3, 0.5, 2, 0.9, 1.25), self.pick(0.1, -0.2, 0.05, 1)
        name, holds = f"{name}<{edge}", lambda p: x(p) < edge
        if "metadata" in name and self.twist("by-category", 0.25):
            name, holds = "metadata-kind", lambda p: p.columns["kind"] == "faq"
        elif self.twist("unless", 0.3):
            holds = lambda p: x(p) >= edge  # noqa: E731
        return self.choose(
            {
                f"gate*({name})": lambda p: score(p) * np.where(holds(p), factor, 1),
                f"gate+({name})": lambda p: score(p) + np.where(holds(p), offset, 0),
            }
        )

    def finish(self, score):
        low, high = self.quantile(score, 0.05, 0.3), self.quantile(score, 0.7, 0.95)
        decimals = max(2, 2 - int(np.floor(np.log10(score(self.pilot).std()))))
        stages = {
            "clamped": lambda p: np.clip(score(p), low, high) if low < high else score(p),
            f"rounded-{decimals}": lambda p: score(p).round(decimals),
            "min-max": lambda p: p.by_list(min_max, score(p)),
        }
        finished = self.choose(stages)
        self.step = 10.0**-decimals * self.parts[-1].startswith("rounded")
        return finished


def composition(seed: int) -> Formula:
    return Composer(np.random.default_rng(seed)).compose()
