"""What Numba cannot say in Python, as LLVM's portable vector code.

Numba's cache does not watch this file: a change here must come with one to forward.py.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# A tile is this many outputs. The sums for four rows of it fill half of the vector registers.
TILE = 64 if "+avx512bw" in _FEATURES else 16
PREFETCH_BYTES = 4096

_I32, _I64, _FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()

type Typed = tuple[Any, Callable[..., Any]]


@intrinsic(prefer_literal=True)
def multiply_tile(
    typing: Any, rows: Any, inputs: Any, tile: Any, depth: Any, outputs: Any, column: Any
) -> Typed | None:
    """outputs[:rows, column : column + TILE] = inputs[:rows, :depth] @ tile, for a constant `rows`.

    A tile is (depth, TILE). In int8 it is (depth / 2, TILE, 2) and its inputs are int16, as
    processors multiply such pairs and add them in one instruction.
    """
    if not isinstance(rows, types.IntegerLiteral):
        return None
    paired = tile.dtype == types.int8
    group = 2 if paired else 1
    sum_type = ir.VectorType(_I32 if paired else _FLOAT, TILE)
    floats = ir.VectorType(_FLOAT, TILE)

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        def row_of(index: int, row: int = 0) -> Any:
            array = context.make_array(signature.args[index])(context, code, arguments[index])
            stride = code.extract_value(array.strides, 0)
            return cgutils.pointer_add(code, array.data, code.mul(stride, _I64(row)))

        def vector_at(data: Any, offset: Any, length: int) -> Any:
            kind = ir.VectorType(data.type.pointee, length)
            return code.bitcast(code.gep(data, [offset]), kind.as_pointer())

        def pick(vector: Any, lanes: list[int]) -> Any:
            return code.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(lanes))

        totals = [
            cgutils.alloca_once_value(code, sum_type(None)) for _ in range(rows.literal_value)
        ]
        with cgutils.for_range_slice(code, _I64(0), arguments[3], _I64(group)) as (step, _):
            address = vector_at(row_of(2), code.mul(step, _I64(TILE)), group * TILE)
            for line in range(0, group * TILE * tile.dtype.bitwidth // 8, 64):
                _prefetch(code, address, PREFETCH_BYTES + line)
            weights = code.load(address, align=1)
            for row, total in enumerate(totals):
                values = code.load(vector_at(row_of(1, row), step, group), align=1)
                values = pick(values, [*range(group)] * TILE)
                if paired:
                    wide = ir.VectorType(_I32, 2 * TILE)
                    both = code.mul(code.sext(weights, wide), code.sext(values, wide))
                    even, odd = (pick(both, [*range(i, 2 * TILE, 2)]) for i in (0, 1))
                    code.store(code.add(code.load(total), code.add(even, odd)), total)
                else:
                    exact = weights if weights.type == floats else code.sitofp(weights, floats)
                    product = code.fmul(exact, values, flags=["contract"])
                    code.store(code.fadd(code.load(total), product, flags=["contract"]), total)
        for row, total in enumerate(totals):
            result = code.sitofp(code.load(total), floats) if paired else code.load(total)
            code.store(result, vector_at(row_of(4, row), arguments[5], TILE), align=1)

    return types.void(rows, inputs, tile, types.int64, outputs, types.int64), generate


@intrinsic
def fetch_and_add(typing: Any, counter: Any, amount: Any) -> Typed:
    """Add to counter[0] as one step that all threads see, and return what it was."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counter)(context, code, arguments[0]).data
        return code.atomic_rmw("add", data, arguments[1], "acq_rel")

    return types.int64(counter, types.int64), generate


@intrinsic
def fetch(typing: Any, counter: Any) -> Typed:
    """counter[0], along with all that other threads wrote before they added to it."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counter)(context, code, arguments[0]).data
        return code.load_atomic(data, "acquire", 8)

    return types.int64(counter), generate


@intrinsic
def float_from_bits(typing: Any, bits: Any) -> Typed:
    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.bitcast(arguments[0], _FLOAT)

    return types.float32(types.int32), generate


@intrinsic
def larger(typing: Any, first: Any, second: Any) -> Typed:
    """max, in a form that LLVM vectorises."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, _FLOAT])
        function = cgutils.get_or_insert_function(code.module, kind, "llvm.maxnum.f32")
        return code.call(function, arguments, fastmath=["fast"])

    return types.float32(types.float32, types.float32), generate


def _prefetch(code: Any, address: Any, ahead: int) -> None:
    pointer = code.gep(code.bitcast(address, cgutils.voidptr_t), [_I64(ahead)])
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(code.module, kind, "llvm.prefetch.p0")
    code.call(function, [pointer, _I32(0), _I32(3), _I32(1)])
