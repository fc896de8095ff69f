"""SIMD vectors for numba kernels: fixed-length values that stay in registers, which numba's own arrays cannot.

Each operation is the IEEE 754 operation on every lane, so results equal those of scalar code on any CPU. LLVM splits
a vector into as many registers as the CPU needs. Vectors support `+`, `-`, `*`, `/` and `abs`, and a comparison
returns a vector of booleans. The second operand may be a scalar. Loads and stores do not check bounds.

numba's cache does not track this file: after changing what an operation computes, delete the `*.nbi` files.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Vector = Any
"""A value of `_VectorType`, which exists only inside a kernel."""

_INDEX_TYPE = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lane_count: int) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        super().__init__(f"Vector({dtype}, {lane_count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        lane_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(lane_type, vector_type.lane_count))


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: _VectorType) -> Any:
    """Emit `value` as a vector of `vector_type`: itself, or a scalar in every lane."""
    if value_type == vector_type:
        return value
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    first_lane = builder.insert_element(
        undefined, context.cast(builder, value, value_type, vector_type.dtype), _INDEX_TYPE(0)
    )
    return builder.shuffle_vector(first_lane, undefined, ir.VectorType(_INDEX_TYPE, vector_type.lane_count)(None))


def _emit_pointer(context: Any, builder: Any, array_type: Any, arguments: Any, vector_type: Any) -> Any:
    """Emit a vector pointer into an array. `arguments` starts with the array and the flat index."""
    array, offset = arguments[:2]
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector_type).as_pointer())


def _emit_call(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _get_type_suffix(vector_type: _VectorType) -> str:
    return f"v{vector_type.lane_count}f{vector_type.dtype.bitwidth}"


@intrinsic(prefer_literal=True)
def load_vector(_: Any, array: Any, offset: Any, lane_count: Any) -> Any:
    """Return the `lane_count` (a constant) elements of the C-ordered `array` that start at the flat index `offset`."""
    vector_type = _VectorType(array.dtype, lane_count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, array, arguments, vector_type), align=1)

    return vector_type(array, types.intp, lane_count), emit


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to the C-ordered `array` of the same dtype, starting at the flat index `offset`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_pointer(context, builder, array, arguments, vector), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@intrinsic(prefer_literal=True)
def fill_vector(_: Any, value: Any, lane_count: Any) -> Any:
    """Return a vector with the float `value` in each of `lane_count` (a constant) lanes."""
    vector_type = _VectorType(value, lane_count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_broadcast(context, builder, arguments[0], value, vector_type)

    return vector_type(value, lane_count), emit


@intrinsic
def select_lanes(_: Any, mask: Any, vector: Any, other: Any) -> Any:
    """Return the lanes of `vector` where `mask` is true, and elsewhere those of `other`, which may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments[:2], _emit_broadcast(context, builder, arguments[2], other, vector))

    return vector(mask, vector, other), emit


@intrinsic
def count_true_lanes(_: Any, mask: Any) -> Any:
    """Return the number of true lanes in `mask`, which has at most 64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.ctpop(builder.bitcast(arguments[0], ir.IntType(mask.lane_count))), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def find_max_lane(_: Any, vector: Any) -> Any:
    """Return the largest value in `vector`, which must have no NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.{_get_type_suffix(vector)}"
        result = _emit_call(builder, name, arguments[0].type.element, *arguments)
        result.fastmath.add("nnan")
        return result

    return vector.dtype(vector), emit


@type_callable(abs)
def _build_abs_typer(_: Any) -> Any:
    def infer_type(vector: Any) -> Any:
        return vector if isinstance(vector, _VectorType) else None

    return infer_type


@lower_builtin(abs, _VectorType)
def _emit_abs(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _emit_call(builder, f"llvm.fabs.{_get_type_suffix(signature.return_type)}", arguments[0].type, *arguments)


def _register_operator(function: Callable[..., Any], instruction: str, comparison: str = "") -> None:
    """Define `function(vector, operand)` as the LLVM `instruction`, with the predicate `comparison` if it has one."""

    @type_callable(function)
    def build_typer(_: Any) -> Any:
        def infer_type(vector: Any, operand: Any) -> Any:
            if not isinstance(vector, _VectorType):
                return None
            return _VectorType(types.boolean, vector.lane_count) if comparison else vector

        return infer_type

    @lower_builtin(function, _VectorType, types.Any)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = arguments[0], _emit_broadcast(context, builder, arguments[1], *signature.args[::-1])
        return getattr(builder, instruction)(*([comparison] if comparison else []), *operands)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
_register_operator(operator.lt, "fcmp_ordered", "<")
_register_operator(operator.gt, "fcmp_ordered", ">")
