"""Explicit SIMD for Numba: values that are 8 floats or 16 shorts, and arithmetic on them.

Numba's own vectoriser gives up on loops as long as the fusion kernels. Written with lanes, a
kernel reads as the equation for one pixel and runs on many. The vectors are LLVM's portable ones,
so they become AVX2 or NEON instructions as the machine allows. A few operations are written in two
equal ways, because each instruction set has good instructions for only one. benchmarks/neon.py
counts the instructions for both.
"""

import operator
import platform
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Lanes: TypeAlias = Any
Build: TypeAlias = Callable[..., Any]

LANES = 8
SHORT_LANES = 16


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


FLOAT, INT = LanesType(types.float32, LANES), LanesType(types.int32, LANES)
SHORT = LanesType(types.int16, SHORT_LANES)
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def for_neon() -> bool:
    """Whether the code is being compiled for Arm."""
    return platform.machine() == "aarch64"


def intrinsic(definition: Build) -> Build:
    """Numba's decorator, for a function of argument types that returns (signature, builder)."""
    return cast(Build, extending.intrinsic(definition))


def integers(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def constant(like: Any, number: float) -> Any:
    return like.type([number] * like.type.count)


def shuffle(builder: Any, first: Any, order: Sequence[int], second: Any = None) -> Any:
    mask = integers(32, len(order))(list(order))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def even_and_odd(builder: Any, vector: Any) -> list[Any]:
    return [shuffle(builder, vector, range(n, vector.type.count, 2)) for n in (0, 1)]


def spread(context: Any, builder: Any, value: Any, kind: Any, lanes: LanesType) -> Any:
    """A number in every lane; lanes stay as they are."""
    if isinstance(kind, LanesType):
        return value
    number = context.cast(builder, value, kind, lanes.dtype)
    empty = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return shuffle(builder, first, [0] * lanes.count)


def _from_values(operation: Build) -> Build:
    return lambda context, builder, signature, values: operation(builder, *values)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The same float in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return spread(context, builder, values[0], number, FLOAT)

    return FLOAT(number), build


@intrinsic
def sqrt(_: Any, floats: Any) -> Any:
    def operation(builder: Any, x: Any) -> Any:
        kind, name = ir.FunctionType(x.type, [x.type]), f"llvm.sqrt.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])

    return FLOAT(FLOAT), _from_values(operation)


@intrinsic
def total(_: Any, floats: Any) -> Any:
    """The sum of the lanes."""

    def operation(builder: Any, x: Any) -> Any:
        while half := x.type.count // 2:
            x = builder.fadd(*(shuffle(builder, x, range(n, n + half)) for n in (0, half)))
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float32(FLOAT), _from_values(operation)


@intrinsic
def to_floats(_: Any, ints: Any) -> Any:
    return FLOAT(INT), _from_values(lambda builder, x: builder.sitofp(x, FLOAT_VECTOR))


@intrinsic
def to_shorts(_: Any, even: Any, odd: Any) -> Any:
    """Two sets of floats, rounded and interleaved. They must be within the range of a short."""

    def operation(builder: Any, *floats: Any) -> Any:
        # Adding 1.5 * 2^23 rounds a float, and leaves the integer at the bottom of its mantissa.
        sums = (builder.fadd(x, constant(x, 1.5 * 2**23)) for x in floats)
        first, second = (builder.bitcast(x, integers(16, SHORT_LANES)) for x in sums)
        order = [lane + lane % 2 * (SHORT_LANES - 1) for lane in range(SHORT_LANES)]
        return shuffle(builder, first, order, second)

    return SHORT(FLOAT, FLOAT), _from_values(operation)


@intrinsic
def unzipped(_: Any, first: Any, second: Any) -> Any:
    """The even and the odd ones of 32 shorts."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pair = [
            shuffle(builder, values[0], range(n, 2 * SHORT_LANES, 2), values[1]) for n in (0, 1)
        ]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(SHORT, 2)(SHORT, SHORT), build


@intrinsic
def tripled(_: Any, shorts: Any) -> Any:
    """Each short three times in a row, as three sets of lanes: one value for each colour."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = [lane // 3 for lane in range(3 * SHORT_LANES)]
        starts = range(0, len(order), SHORT_LANES)
        thirds = [shuffle(builder, values[0], order[n : n + SHORT_LANES]) for n in starts]
        return context.make_tuple(builder, signature.return_type, thirds)

    return types.UniTuple(SHORT, 3)(SHORT), build


@intrinsic
def average(_: Any, x: Any, y: Any) -> Any:
    """(x + y + 1) // 2 of shorts that are not negative, with no overflow."""

    def operation(builder: Any, x: Any, y: Any) -> Any:
        wide = builder.add(*(builder.zext(v, integers(32, SHORT_LANES)) for v in (x, y)))
        one = constant(wide, 1)
        return builder.trunc(builder.lshr(builder.add(wide, one), one), x.type)

    return SHORT(SHORT, SHORT), _from_values(operation)


def _products(builder: Any, x: Any, y: Any) -> Any:
    return builder.mul(*(builder.sext(v, integers(32, x.type.count)) for v in (x, y)))


@intrinsic
def multiply_high(_: Any, x: Any, y: Any) -> Any:
    """(x y) // 65536 of shorts, which must not both be -32768."""

    def operation(builder: Any, x: Any, y: Any) -> Any:
        products = _products(builder, x, y)
        if for_neon():  # Its instruction gives twice the result, and saturates.
            doubled = builder.ashr(products, constant(products, 15))
            doubled = _choice("<")(builder, doubled, constant(doubled, 2**15 - 1))
            return builder.ashr(builder.trunc(doubled, x.type), constant(x, 1))
        return builder.trunc(builder.lshr(products, constant(products, 16)), x.type)

    return SHORT(SHORT, SHORT), _from_values(operation)


@intrinsic
def multiply_pairs(_: Any, x: Any, y: Any) -> Any:
    """x[2i] y[2i] + x[2i + 1] y[2i + 1] of shorts, as eight ints."""

    def operation(builder: Any, x: Any, y: Any) -> Any:
        if for_neon():  # It adds as it multiplies, but only lane by lane.
            halves = zip(even_and_odd(builder, x), even_and_odd(builder, y), strict=True)
            return builder.add(*(_products(builder, *half) for half in halves))
        return builder.add(*even_and_odd(builder, _products(builder, x, y)))

    return INT(SHORT, SHORT), _from_values(operation)


def minimum(x: Lanes, y: Lanes) -> Lanes:
    """The lesser in each lane."""
    return min(x, y)


def maximum(x: Lanes, y: Lanes) -> Lanes:
    """The greater in each lane."""
    return max(x, y)


def _define(function: Any, operation: Build) -> None:
    """Makes `function(x, y)` work on lanes, and on lanes with a number."""

    def lanes_among(x: Any, y: Any) -> Any:
        return next((kind for kind in (x, y) if isinstance(kind, LanesType)), None)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs, lanes = zip(values, signature.args, strict=True), signature.return_type
        return operation(builder, *(spread(context, builder, *pair, lanes) for pair in pairs))

    type_callable(function)(lambda _: lanes_among)
    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *kinds)(build)


def _arithmetic(name: str) -> Build:
    """Integers wrap. A multiply and an add of floats may fuse, but nothing is reordered."""

    def operation(builder: Any, x: Any, y: Any) -> Any:
        if x.type == FLOAT_VECTOR:
            return getattr(builder, f"f{name}")(x, y, flags=("contract",))
        return getattr(builder, name)(x, y)

    return operation


def _choice(comparison: str) -> Build:
    def operation(builder: Any, x: Any, y: Any) -> Any:
        compare = builder.fcmp_ordered if x.type == FLOAT_VECTOR else builder.icmp_signed
        return builder.select(compare(comparison, x, y), x, y)

    return operation


_define(minimum, _choice("<"))
_define(maximum, _choice(">"))
_define(operator.add, _arithmetic("add"))
_define(operator.iadd, _arithmetic("add"))
_define(operator.sub, _arithmetic("sub"))
_define(operator.mul, _arithmetic("mul"))
_define(operator.truediv, _arithmetic("div"))
_define(operator.lshift, _arithmetic("shl"))
_define(operator.rshift, _arithmetic("ashr"))


@extending.register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """Limits each lane. Either limit may be a number."""
    return minimum(maximum(x, low), high)
