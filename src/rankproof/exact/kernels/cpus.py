"""The one step that differs by CPU: add four byte products to each 32-bit sum."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core.registry import cpu_target

from rankproof.contract import SetupError
from rankproof.exact.kernels.lanes import I8, I32, call, shuffle

_I16 = ir.IntType(16)


class CpuPath(NamedTuple):
    name: str
    features: tuple[str, ...]
    multiply: Callable[[Any, Any, Any, Any], Any]
    lanes: int
    """32-bit sums in one register."""
    registers: int
    """Registers of items to hold at once, so that the sums of six rows fit beside them."""
    item_offset: int
    """128 where the instruction takes items as unsigned bytes."""
    query_levels: int = 127
    is_native: bool = True
    """Whether `multiply` is a single instruction."""


def _vnni(builder: Any, sums: Any, items: Any, query: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return call(builder, name, sums.type, sums, items, query)


def _avx2(builder: Any, sums: Any, items: Any, query: Any) -> Any:
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_I16, 16), items, query)
    fours = call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, pairs.type([1] * 16))
    return builder.add(sums, fours)


def _arm_dot(builder: Any, sums: Any, items: Any, query: Any) -> Any:
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, items, query)


def _portable(builder: Any, sums: Any, items: Any, query: Any) -> Any:
    count = items.type.count
    wide = ir.VectorType(_I16, count)
    products = builder.mul(builder.sext(items, wide), builder.sext(query, wide))
    # Two products fit in 16 bits, as no code is beyond ±127.
    pairs = builder.add(*(shuffle(builder, products, range(i, count, 2)) for i in (0, 1)))
    for half in (0, 1):
        picked = shuffle(builder, pairs, range(half, count // 2, 2))
        sums = builder.add(sums, builder.sext(picked, sums.type))
    return sums


_FASTEST_FIRST = (
    CpuPath("avx512-vnni", ("avx512vnni", "avx512bw"), _vnni, 16, 4, 128),
    CpuPath("avx-vnni", ("avxvnni",), _vnni, 8, 2, 128),
    # vpmaddubsw saturates at 32,767, which 2 × 255 × 64 stays under.
    CpuPath("avx2", ("avx2",), _avx2, 8, 1, 128, query_levels=64, is_native=False),
    CpuPath("arm-dot", ("dotprod",), _arm_dot, 4, 4, 0),
    CpuPath("portable", (), _portable, 4, 1, 0, is_native=False),
)
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
AVAILABLE = tuple(
    path for path in _FASTEST_FIRST if all(f"+{name}" in _FEATURES for name in path.features)
)


def chosen_path() -> int:
    """The position in AVAILABLE of the path to use: the fastest, or RANKPROOF_CPU_PATH."""
    names = [path.name for path in AVAILABLE]
    wanted = os.environ.get("RANKPROOF_CPU_PATH") or names[0]
    if wanted not in names:
        raise SetupError(f"RANKPROOF_CPU_PATH is {wanted!r}; this CPU has {', '.join(names)}.")
    return names.index(wanted)


def as_byte_vector(builder: Any, words: Any) -> Any:
    return builder.bitcast(words, ir.VectorType(I8, words.type.count * I32.width // 8))
