"""The innermost loop: upper bounds for a few queries against one panel of 64 items.

    upper = (query codes · item codes) * terms[0] * weights[0] + Σ terms[j] * weights[j]

A panel holds its codes as words of four dimensions, indexed [word][item], and its terms as
[term][item]. A query's row of words ends with the value that its sums start from.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rankproof.exact.kernels.cpus import AVAILABLE, CpuPath, as_byte_vector
from rankproof.exact.kernels.lanes import I32, I64, broadcast, call, emit_prefetch, vector_at

PANEL = 64
TILE_QUERIES = 6
_WORDS_PER_CACHE_LINE = 16
_LONE_QUERY_LOOKAHEAD = 1024  # Words. One query is bound by memory, so it prefetches all it reads.


class _Emitter:
    """Writes the tile for one CPU path and one number of queries."""

    def __init__(self, builder: Any, path: CpuPath, height: int, arrays: list[Any]) -> None:
        self.builder, self.path, self.height = builder, path, height
        self.codes, self.terms, self.words, self.weights, self.cuts, self.uppers, self.masks = (
            array.data for array in arrays
        )
        self.word_count = builder.extract_value(arrays[0].shape, 0)
        self.term_count = builder.extract_value(arrays[1].shape, 0)
        self.registers = path.registers if height > 1 else min(8, PANEL // path.lanes)
        self.cells = [(q, r) for q in range(height) for r in range(self.registers)]

    def emit(self, first: Any, turn: Any) -> None:
        builder = self.builder
        self.queries = [builder.add(first, I64(query)) for query in range(self.height)]
        for query in range(self.height):
            builder.store(I64(0), builder.gep(self.masks, [I64(query)]))
        span = self.registers * self.path.lanes
        with cgutils.for_range_slice(builder, I64(0), I64(PANEL), I64(span)) as (column, _):
            self._report(self._add_terms(self._multiply(column, turn), column), column)

    def _multiply(self, column: Any, turn: Any) -> dict[tuple[int, int], Any]:
        builder = self.builder
        stride = builder.add(self.word_count, I64(1))
        starts = self._per_query(self.words, stride, self.word_count)
        sums = {cell: cgutils.alloca_once_value(builder, starts[cell[0]]) for cell in self.cells}
        with cgutils.for_range(builder, self.word_count) as loop:
            self._prefetch(loop.index, column, turn)
            items = [as_byte_vector(builder, w) for w in self._row(self.codes, loop.index, column)]
            for query, words in enumerate(self._per_query(self.words, stride, loop.index)):
                codes = as_byte_vector(builder, words)
                for register, item_codes in enumerate(items):
                    slot = sums[query, register]
                    added = self.path.multiply(builder, builder.load(slot), item_codes, codes)
                    builder.store(added, slot)
        return sums

    def _prefetch(self, word: Any, column: Any, turn: Any) -> None:
        builder = self.builder
        if self.height == 1:
            here = self._address(self.codes, word, I64(PANEL), column)
            for line in range(0, self.registers * self.path.lanes, _WORDS_PER_CACHE_LINE):
                emit_prefetch(builder, builder.gep(here, [I64(_LONE_QUERY_LOOKAHEAD + line)]))
        else:  # Four tiles in turn each fetch a quarter of the next panel.
            quarter = builder.add(builder.and_(turn, I64(3)), I64(4))
            line = builder.add(builder.mul(quarter, self.word_count), word)
            ahead = self._address(self.codes, line, I64(_WORDS_PER_CACHE_LINE), I64(0))
            emit_prefetch(builder, ahead)

    def _add_terms(self, sums: Any, column: Any) -> dict[tuple[int, int], Any]:
        builder = self.builder
        scales = self._row(self.terms, I64(0), column)
        weights = self._per_query(self.weights, self.term_count, I64(0))
        uppers = {}
        for query, register in self.cells:
            product = builder.sitofp(builder.load(sums[query, register]), scales[0].type)
            scaled = builder.fmul(builder.fmul(product, scales[register]), weights[query])
            uppers[query, register] = cgutils.alloca_once_value(builder, scaled)
        with cgutils.for_range(builder, self.term_count, start=I64(1)) as loop:
            terms = self._row(self.terms, loop.index, column)
            weights = self._per_query(self.weights, self.term_count, loop.index)
            for (query, register), slot in uppers.items():
                operands = terms[register], weights[query], builder.load(slot)
                name = f"llvm.fmuladd.v{self.path.lanes}f32"
                builder.store(call(builder, name, scales[0].type, *operands), slot)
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


def _tile(context: Any, path: Any, first: Any, height: Any, turn: Any, arrays: Any) -> Any:
    """Fill `uppers`, and set a bit of `masks` for each one that reaches its query's cut.

    `arrays` is (codes, terms, words, weights, cuts, uppers, masks), the first two of one panel.
    The tile covers `height` queries from `first`: 1 or TILE_QUERIES.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[4])
        views = [
            context.make_array(t)(context, builder, v) for t, v in zip(arrays, values, strict=True)
        ]
        for position, cpu in enumerate(AVAILABLE):
            for rows in (1, TILE_QUERIES):
                on_path = builder.icmp_signed("==", arguments[0], I64(position))
                of_height = builder.icmp_signed("==", arguments[2], I64(rows))
                with builder.if_then(builder.and_(on_path, of_height)):
                    _Emitter(builder, cpu, rows, views).emit(arguments[1], arguments[3])

    return types.none(types.intp, types.intp, types.intp, types.intp, arrays), generate


tile = intrinsic(_tile)
