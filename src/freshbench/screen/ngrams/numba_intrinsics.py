"""Low-level operations that Numba lacks, written as portable LLVM code. None of them checks its bounds.

Numba does not notice that a cached function depends on this file. After a change, touch the files that import it.
"""

import mmap
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

P = ParamSpec("P")
R = TypeVar("R")

BLOCK = 64
_HUGE_PAGE = 2 << 20
_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, BLOCK)


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    try:
        return cast(Callable[P, R], numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # There is no folder that the cache can be written to.
        return cast(Callable[P, R], numba.njit(nogil=True)(function))


def in_huge_pages(count: int, kind: Any) -> Any:
    """Allocate zeros for random access. In small pages, translating addresses would take most of its time."""
    size = count * np.dtype(kind).itemsize
    memory = mmap.mmap(-1, size + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(OSError, AttributeError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    whole = np.frombuffer(memory, np.uint8)
    start = -whole.ctypes.data % _HUGE_PAGE
    return whole[start : start + size].view(kind)


def _on_array(emit: Callable[[Any, Any], Any]) -> Any:
    """Make a function of an array and an index. `emit` is given the address of that element."""

    def typed(_typing: Any, array: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return emit(builder, builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]]))

        return types.uint64(array, types.uint64), generate

    return intrinsic(typed)


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1, typ=kind)


def byte_class(members: bytes) -> Any:
    """Make a function of a text and an offset that sets a bit for each of the next 64 bytes that is in `members`."""

    def emit(builder: Any, address: Any) -> Any:
        block = _load(builder, address, _BYTES)
        found = ir.Constant(ir.VectorType(ir.IntType(1), BLOCK), None)
        for _, pairs in groupby(enumerate(sorted(members)), lambda pair: pair[1] - pair[0]):
            run = [byte for _, byte in pairs]
            above = builder.sub(block, ir.Constant(_BYTES, [run[0]] * BLOCK))
            found = builder.or_(found, builder.icmp_unsigned("<", above, ir.Constant(_BYTES, [len(run)] * BLOCK)))
        return builder.bitcast(found, _WORD)

    return _on_array(emit)


def _prefetch(builder: Any, address: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _INT, _INT, _INT])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [builder.bitcast(address, _BYTE.as_pointer()), _INT(0), _INT(3), _INT(1)])
    return _WORD(0)


def _trailing_zeros(_typing: Any, bits: Any) -> Any:
    return types.uint64(bits), lambda _context, builder, _signature, values: builder.cttz(values[0], ir.IntType(1)(0))


eight_bytes = _on_array(lambda builder, address: _load(builder, address, _WORD))
prefetch = _on_array(_prefetch)
trailing_zeros: Any = intrinsic(_trailing_zeros)
