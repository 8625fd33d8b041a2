"""The innermost loop: upper bounds for a few queries against one panel of 64 items.

    upper = (query codes · item codes) * terms[0] * weights[0] + Σ terms[j] * weights[j]

A panel holds its codes as words of four dimensions, indexed [word][item], and its terms as
[term][item]. A query has one or two digits, the second being 128 times finer. Each digit is a row
of words that ends with the value that its sums start from.
"""

import itertools
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rankproof.exact.kernels.compiling import inline
from rankproof.exact.kernels.cpus import AVAILABLE, CpuPath, as_byte_vector
from rankproof.exact.kernels.lanes import I32, I64, Array, broadcast, call, emit_prefetch, vector_at

PANEL = 64
TILE_ROWS = 6
DIGIT_RATIO = 128
_SHAPES = (1, 1), (1, 2), (TILE_ROWS // 2, 2), (TILE_ROWS, 1)  # (queries, digits)
_WORDS_PER_CACHE_LINE = 16
_LINES_AHEAD = 64


@inline
def present_in(panel: int, count: int, eligible: Array) -> int:
    """A bit for each place in a panel that holds one of `count` items, and an eligible one."""
    present = eligible[panel] if len(eligible) else -1
    return present & ((1 << count % PANEL) - 1) if count - panel * PANEL < PANEL else present


def _fused(builder: Any, *operands: Any) -> Any:
    kind = operands[0].type
    return call(builder, f"llvm.fmuladd.v{kind.count}f32", kind, *operands)


class _Emitter:
    """Writes the tile for one CPU path and one number of queries."""

    def __init__(self, builder: Any, path: CpuPath, shape: tuple[int, int], arrays: Any) -> None:
        self.builder, self.path, (self.height, self.digits) = builder, path, shape
        self.codes, self.terms, self.words, self.weights, self.cuts, self.uppers, self.masks = (
            array.data for array in arrays
        )
        self.word_count = builder.extract_value(arrays[0].shape, 0)
        self.term_count = builder.extract_value(arrays[1].shape, 0)
        self.registers = path.registers if self.height > 1 else 4
        self.cells = [(q, r) for q in range(self.height) for r in range(self.registers)]

    def emit(self, first: Any, turn: Any) -> None:
        builder = self.builder
        self.queries = [builder.add(first, I64(query)) for query in range(self.height)]
        for query in range(self.height):
            builder.store(I64(0), builder.gep(self.masks, [I64(query)]))
        span = self.registers * self.path.lanes
        with cgutils.for_range_slice(builder, I64(0), I64(PANEL), I64(span)) as (column, _):
            self._report(self._add_terms(self._multiply(column, turn), column), column)

    def _multiply(self, column: Any, turn: Any) -> dict[tuple[int, int], Any]:
        """The product of the codes for each (query, register), as float32."""
        builder = self.builder
        sums = [
            [cgutils.alloca_once_value(builder, start) for _ in range(self.registers)]
            for start in self._query_words(self.word_count)
        ]
        with cgutils.for_range(builder, self.word_count) as loop:
            self._prefetch(loop.index, column, turn)
            items = [as_byte_vector(builder, w) for w in self._row(self.codes, loop.index, column)]
            for slots, words in zip(sums, self._query_words(loop.index), strict=True):
                codes = as_byte_vector(builder, words)
                for slot, item_codes in zip(slots, items, strict=True):
                    added = self.path.multiply(builder, builder.load(slot), item_codes, codes)
                    builder.store(added, slot)
        floats = ir.VectorType(ir.FloatType(), self.path.lanes)
        rows = [[builder.sitofp(builder.load(slot), floats) for slot in slots] for slots in sums]
        products = {(query, register): rows[query][register] for query, register in self.cells}
        for query, register in self.cells if self.digits == 2 else ():
            finer = rows[self.height + query][register], floats([1 / DIGIT_RATIO] * floats.count)
            products[query, register] = _fused(builder, *finer, products[query, register])
        return products

    def _query_words(self, word: Any) -> list[Any]:
        """That word of each query's first digit, and then of each one's second."""
        length = self.builder.add(self.word_count, I64(1))
        columns = [word, self.builder.add(length, word)][: self.digits]
        stride = self.builder.mul(length, I64(2))
        return [words for at in columns for words in self._per_query(self.words, stride, at)]

    def _prefetch(self, word: Any, column: Any, turn: Any) -> None:
        """Fetch ahead. A lone query covers the whole of the next panel, as do four full tiles."""
        builder, lines = self.builder, 1
        part = builder.and_(turn, I64(3))
        if self.height == 1:
            lines = self.registers * self.path.lanes // _WORDS_PER_CACHE_LINE
            part = builder.udiv(column, I64(_WORDS_PER_CACHE_LINE))
        start = builder.mul(builder.add(part, I64(PANEL // _WORDS_PER_CACHE_LINE)), self.word_count)
        if lines * _WORDS_PER_CACHE_LINE == PANEL:  # It reads in order, and a short lead is best.
            start = I64(_LINES_AHEAD)
        first = builder.add(start, builder.mul(word, I64(lines)))
        for line in range(lines):
            words = I64(_WORDS_PER_CACHE_LINE), I64(line * _WORDS_PER_CACHE_LINE)
            emit_prefetch(builder, self._address(self.codes, first, *words))

    def _add_terms(self, products: Any, column: Any) -> dict[tuple[int, int], Any]:
        builder = self.builder
        scales = self._row(self.terms, I64(0), column)
        weights = self._per_query(self.weights, self.term_count, I64(0))
        uppers = {}
        for (query, register), product in products.items():
            scaled = builder.fmul(builder.fmul(product, scales[register]), weights[query])
            uppers[query, register] = cgutils.alloca_once_value(builder, scaled)
        with cgutils.for_range(builder, self.term_count, start=I64(1)) as loop:
            terms = self._row(self.terms, loop.index, column)
            weights = self._per_query(self.weights, self.term_count, loop.index)
            for (query, register), slot in uppers.items():
                builder.store(
                    _fused(builder, terms[register], weights[query], builder.load(slot)), slot
                )
        return uppers

    def _report(self, uppers: Any, column: Any) -> None:
        builder, lanes = self.builder, self.path.lanes
        for query, cut in enumerate(self._per_query(self.cuts, I64(1), I64(0))):
            mask = I64(0)
            for register in range(self.registers):
                upper = builder.load(uppers[query, register])
                item = builder.add(column, I64(register * lanes))
                address = self._address(self.uppers, I64(query), I64(PANEL), item)
                builder.store(upper, vector_at(builder, address, lanes), align=4)
                bits = builder.bitcast(builder.fcmp_unordered(">=", upper, cut), ir.IntType(lanes))
                mask = builder.or_(mask, builder.shl(builder.zext(bits, I64), item))
            address = builder.gep(self.masks, [I64(query)])
            builder.store(builder.or_(builder.load(address), mask), address)

    def _address(self, data: Any, row: Any, stride: Any, column: Any) -> Any:
        return self.builder.gep(data, [self.builder.add(self.builder.mul(row, stride), column)])

    def _row(self, data: Any, row: Any, column: Any) -> list[Any]:
        """One row of a panel, from `column` on, as registers."""
        builder = self.builder
        first = vector_at(builder, self._address(data, row, I64(PANEL), column), self.path.lanes)
        return [builder.load(builder.gep(first, [I32(r)]), align=4) for r in range(self.registers)]

    def _per_query(self, data: Any, stride: Any, column: Any) -> list[Any]:
        """One value of each query, in every lane."""
        values = (self.builder.load(self._address(data, q, stride, column)) for q in self.queries)
        return [broadcast(self.builder, value, self.path.lanes) for value in values]


def _tile(context: Any, path: Any, first: Any, shape: Any, turn: Any, arrays: Any) -> Any:
    """Fill `uppers`, and set a bit of `masks` for each one that reaches its query's cut.

    `arrays` is (codes, terms, words, weights, cuts, uppers, masks), the first two of one panel.
    `shape` is one of `_SHAPES`: how many queries the tile covers from `first`, and their digits.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[4])
        views = [
            context.make_array(t)(context, builder, v) for t, v in zip(arrays, values, strict=True)
        ]
        wanted = [arguments[0], *cgutils.unpack_tuple(builder, arguments[2])]
        for (position, cpu), own in itertools.product(enumerate(AVAILABLE), _SHAPES):
            pairs = zip(wanted, (position, *own), strict=True)
            matches = (builder.icmp_signed("==", value, I64(number)) for value, number in pairs)
            with builder.if_then(reduce(builder.and_, matches)):
                _Emitter(builder, cpu, own, views).emit(arguments[1], arguments[3])

    pair = types.UniTuple(types.intp, 2)
    return types.none(types.intp, types.intp, pair, types.intp, arrays), generate


def _glance(
    context: Any, terms: Any, weights: Any, first: Any, start: Any, cut: Any, uppers: Any
) -> Any:
    """Fill `uppers` with start + Σ terms[j] * weights[j], from j = `first`, for one query.

    Returns a bit for each one that reaches `cut`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        panel, own, out = (
            context.make_array(signature.args[at])(context, builder, arguments[at])
            for at in (0, 1, 5)
        )
        rows = vector_at(builder, panel.data, PANEL)
        slot = cgutils.alloca_once_value(builder, broadcast(builder, arguments[3], PANEL))
        with cgutils.for_range(builder, own.nitems, start=arguments[2]) as loop:
            row = builder.load(builder.gep(rows, [loop.index]), align=4)
            weight = broadcast(builder, builder.load(builder.gep(own.data, [loop.index])), PANEL)
            builder.store(_fused(builder, row, weight, builder.load(slot)), slot)
        sums, cuts = builder.load(slot), broadcast(builder, arguments[4], PANEL)
        builder.store(sums, vector_at(builder, out.data, PANEL), align=4)
        return builder.bitcast(builder.fcmp_unordered(">=", sums, cuts), I64)

    return types.int64(terms, weights, types.intp, types.float32, types.float32, uppers), generate


tile, glance = intrinsic(_tile), intrinsic(_glance)
