"""Eight float64 values as one Numba type, and the few machine operations that Numba lacks.

LLVM won't vectorise a sum without `fastmath`. With lanes, a kernel states its own order of
summation, and LLVM maps it to whatever vector registers the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
Array = Any
Lanes = Any
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="rankproof.Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Any, vector: Any, positions: Any) -> Any:
    order = list(positions)
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(order))(order))


def broadcast(builder: Any, value: Any, width: int = WIDTH) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, I32(0))
    return shuffle(builder, vector, [0] * width)


def vector_at(builder: Any, pointer: Any, width: int) -> Any:
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, width).as_pointer())


def emit_prefetch(builder: Any, pointer: Any) -> None:
    address = builder.bitcast(pointer, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code for an operation on floats or lanes. A float among lanes applies to each of them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if signature.return_type == _LANES:
            arguments = [a if a.type == _DOUBLES else broadcast(builder, a) for a in arguments]
        return emit(builder, *arguments)

    return generate


def _math(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        suffix = f"v{WIDTH}f64" if values[0].type == _DOUBLES else "f64"
        return call(builder, f"llvm.{name}.{suffix}", values[0].type, *values)

    return emit


def _typed(emit: Callable[..., Any], *kinds: Any) -> Any:
    arguments = [kind if kind == _LANES else types.float64 for kind in kinds]
    return (_LANES if _LANES in kinds else types.float64)(*arguments), _elementwise(emit)


def _type_operator(context: Any) -> Any:
    return lambda left, right: (
        _LANES if left == _LANES and right in (_LANES, types.float64) else None
    )


for _operators, _emit in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub,), ir.IRBuilder.fsub),
    ((operator.mul,), ir.IRBuilder.fmul),
):
    for _operator in _operators:
        type_callable(_operator)(_type_operator)
        for _right in (_LanesType, types.float64):
            lower_builtin(_operator, _LanesType, _right)(_elementwise(_emit))


def _native(typer: Callable[..., Any]) -> Any:
    return intrinsic(typer)


@_native
def fused(context: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, rounded once."""
    return _typed(_math("fma"), left, right, addend)


@_native
def magnitude(context: Any, values: Any) -> Any:
    return _typed(_math("fabs"), values)


@_native
def nearest_integer(context: Any, values: Any) -> Any:
    return _typed(_math("rint"), values)


@_native
def where_less(context: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), *choices)

    return _typed(emit, left, right, then, otherwise)


@_native
def zeros(context: Any) -> Any:
    return _LANES(), lambda *_: _DOUBLES([0.0] * WIDTH)


@_native
def lane(context: Any, values: Any, position: Any) -> Any:
    return types.float64(_LANES, types.intp), lambda _, builder, __, a: builder.extract_element(*a)


@_native
def total(context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for step in (4, 2, 1):
            sums = builder.fadd(sums, shuffle(builder, sums, (i ^ step for i in range(WIDTH))))
        return builder.extract_element(sums, I32(0))

    return types.float64(_LANES), generate


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """For the arguments (array, position, ...): that element's address, and how many remain."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]]), builder.sub(array.nitems, arguments[1])


def _emit_loads(builder: Any, firsts: list[Any], remaining: Any, count: int) -> list[Any]:
    """`count` registers from each address, as float64, with one branch for the arrays' end."""
    places = [(first, WIDTH * register) for register in range(count) for first in firsts]
    pointers = [vector_at(builder, builder.gep(first, [I64(at)]), WIDTH) for first, at in places]
    slots = [cgutils.alloca_once(builder, _DOUBLES) for _ in places]
    is_whole = builder.icmp_signed(">=", remaining, I64(WIDTH * count))
    with builder.if_else(is_whole, likely=True) as branches:
        for branch, is_masked in zip(branches, (False, True), strict=True):
            with branch:
                for pointer, slot, (_, at) in zip(pointers, slots, places, strict=True):
                    left = builder.sub(remaining, I64(at)) if is_masked else None
                    builder.store(_emit_load(builder, pointer, left), slot)
    return [builder.load(slot) for slot in slots]


def _emit_load(builder: Any, pointer: Any, remaining: Any) -> Any:
    kind = pointer.type.pointee
    size = 8 if kind == _DOUBLES else 4
    if remaining is None:
        values = builder.load(pointer, align=size)
    else:
        positions = ir.VectorType(I64, WIDTH)(list(range(WIDTH)))
        inside = builder.icmp_signed("<", positions, broadcast(builder, remaining))
        name = f"llvm.masked.load.v{WIDTH}f{8 * size}.p0"
        values = call(builder, name, kind, pointer, I32(size), inside, kind(None))
    return values if kind == _DOUBLES else builder.fpext(values, _DOUBLES)


@_native
def load(context: Any, array: Any, start: Any) -> Any:
    """Eight elements of a contiguous array, as float64. Past its end they are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, remaining = _element(context, builder, signature, arguments)
        return _emit_loads(builder, [first], remaining, 1)[0]

    return _LANES(array, types.intp), generate


@_native
def load_pairs(context: Any, left: Any, start: Any, right: Any) -> Any:
    """`load` of both arrays, and then of both again, eight further on. `left` sets the length.

    A sum that is kept as two, one for each pair, doesn't have to wait for its own last step.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, remaining = _element(context, builder, signature, arguments)
        other = context.make_array(right)(context, builder, arguments[2]).data
        values = _emit_loads(builder, [first, builder.gep(other, [arguments[1]])], remaining, 2)
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(_LANES, 4)(left, types.intp, right), generate


@_native
def store(context: Any, array: Any, start: Any, values: Any) -> Any:
    """Write all eight lanes to a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first, _ = _element(context, builder, signature, arguments)
        builder.store(arguments[2], vector_at(builder, first, WIDTH), align=8)

    return types.none(array, types.intp, _LANES), generate


@_native
def as_bytes(context: Any, values: Any) -> Any:
    """The low byte of each of eight whole numbers, packed into one integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = builder.fptosi(arguments[0], ir.VectorType(I32, WIDTH))
        return builder.bitcast(builder.trunc(integers, ir.VectorType(I8, WIDTH)), I64)

    return types.int64(_LANES), generate


_NIBBLE_SHIFTS = ir.VectorType(I32, WIDTH)(list(range(0, 32, 4)))


@_native
def as_nibbles(context: Any, values: Any) -> Any:
    """Eight whole numbers from 0 to 15, packed into one word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shifted = builder.shl(builder.fptosi(arguments[0], _NIBBLE_SHIFTS.type), _NIBBLE_SHIFTS)
        return call(builder, f"llvm.vector.reduce.or.v{WIDTH}i32", I32, shifted)

    return types.int32(_LANES), generate


@_native
def from_nibbles(context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shifted = builder.lshr(broadcast(builder, arguments[0]), _NIBBLE_SHIFTS)
        return builder.sitofp(builder.and_(shifted, shifted.type([15] * WIDTH)), _DOUBLES)

    return _LANES(types.int32), generate


@_native
def prefetch(context: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, _element(context, builder, signature, arguments)[0])

    return types.none(array, types.intp), generate


@_native
def take_next(context: Any, counter: Any, position: Any) -> Any:
    """Return `counter[position]` and add one to it, atomically."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, _ = _element(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, I64(1), "monotonic")

    return types.int64(counter, types.intp), generate


@_native
def least_of(context: Any, left: Any, right: Any) -> Any:
    """`min` of two float32 numbers that aren't NaN. A loop of these vectorises."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        smaller = call(builder, "llvm.minnum.f32", arguments[0].type, *arguments)
        smaller.fastmath.update(("nnan", "nsz"))
        return smaller

    return types.float32(types.float32, types.float32), generate


@_native
def pick(context: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """`then if condition else otherwise`, for a condition that no branch predictor could learn."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), generate


@_native
def lowest_bit(context: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, a: builder.cttz(a[0], cgutils.true_bit)
