"""Loads and stores of lanes, at an index tuple whose last axis is contiguous.

They check no bounds and run past the end of a row, so use them on arrays from `planes.plane`.
A picture is uint8 grey levels, or int16 in 128ths of one; as shorts, it is always the latter.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fusenode.jit.lanes import (
    FLOAT,
    FLOAT_VECTOR,
    LANES,
    SHORT,
    SHORT_LANES,
    LanesType,
    constant,
    even_and_odd,
    for_neon,
    integers,
    intrinsic,
    shuffle,
    spread,
)

PIXEL_BITS = 7
_SHORTS = integers(16, SHORT_LANES)
_INTERLEAVED = [lane // 2 + lane % 2 * SHORT_LANES for lane in range(2 * SHORT_LANES)]


class _ElementAddress:
    """array[index], where those are an intrinsic's first two arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        array_type, index_type = signature.args[:2]
        array = context.make_array(array_type)(context, builder, values[0])
        index = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
        *outer, column = (context.cast(builder, *position, types.intp) for position in index)
        row = builder.bitcast(array.data, cgutils.voidptr_t)
        strides = cgutils.unpack_tuple(builder, array.strides)[:-1]
        for position, stride in zip(outer, strides, strict=True):
            row = builder.gep(row, [builder.mul(position, stride)])
        self._address = builder.gep(builder.bitcast(row, array.data.type), [column])
        self._element = context.get_data_type(array_type.dtype)
        self._builder = builder

    def read(self, count: int) -> Any:
        pointer = ir.VectorType(self._element, count).as_pointer()
        return self._builder.load(self._builder.bitcast(self._address, pointer), align=1)

    def write(self, vector: Any) -> None:
        address = self._builder.bitcast(self._address, vector.type.as_pointer())
        self._builder.store(vector, address, align=1)

    def prefetch(self) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(self._builder.module, kind, "llvm.prefetch.p0")
        address = self._builder.bitcast(self._address, cgutils.voidptr_t)
        for_reading, into_every_cache, as_data = word(0), word(3), word(1)
        self._builder.call(function, [address, for_reading, into_every_cache, as_data])


@intrinsic
def is_finest(_: Any, picture: Any) -> Any:
    """Whether a picture is in whole grey levels. It is a constant, so a branch on it is free."""
    answer = cgutils.true_bit if picture.dtype == types.uint8 else cgutils.false_bit
    return types.boolean(picture), lambda *_: answer


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to bring an element into the cache. An index outside the array is harmless.

    A kernel walks along many short rows at once, which the processor does not predict well.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _ElementAddress(context, builder, signature, values).prefetch()

    return types.void(array, index), build


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight floats. A picture gives its grey levels."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _ElementAddress(context, builder, signature, values).read(LANES)
        if array.dtype == types.int16:
            floats = builder.sitofp(vector, FLOAT_VECTOR)
            return builder.fmul(floats, constant(floats, 0.5**PIXEL_BITS), flags=("contract",))
        return builder.uitofp(vector, FLOAT_VECTOR) if array.dtype == types.uint8 else vector

    return FLOAT(array, index), build


@intrinsic
def load_doubled(_: Any, floats: Any, index: Any) -> Any:
    """Four floats, each twice."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _ElementAddress(context, builder, signature, values).read(LANES // 2)
        return shuffle(builder, vector, [lane // 2 for lane in range(LANES)])

    return FLOAT(floats, index), build


@intrinsic
def load_shorts(_: Any, array: Any, index: Any) -> Any:
    """Sixteen shorts, or sixteen pixels."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _ElementAddress(context, builder, signature, values).read(SHORT_LANES)
        if array.dtype == types.uint8:
            levels = builder.zext(vector, _SHORTS)
            return builder.shl(levels, constant(levels, PIXEL_BITS))
        return vector

    return SHORT(array, index), build


def _split_bytes(builder: Any, vector: Any) -> list[Any]:
    """The even and the odd ones of 32 bytes, as shorts."""
    if for_neon():  # It separates them as it loads.
        return [builder.zext(half, _SHORTS) for half in even_and_odd(builder, vector)]
    words = builder.bitcast(vector, _SHORTS)  # On x86, shifts are cheaper than shuffles.
    return [builder.and_(words, constant(words, 255)), builder.lshr(words, constant(words, 8))]


@intrinsic
def load_pairs(_: Any, array: Any, index: Any) -> Any:
    """The even and the odd columns: of 16 floats as floats, or of 32 pixels as shorts."""
    lanes = FLOAT if array.dtype == types.float32 else SHORT

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _ElementAddress(context, builder, signature, values).read(2 * lanes.count)
        if array.dtype == types.uint8:
            pair = [builder.shl(x, constant(x, PIXEL_BITS)) for x in _split_bytes(builder, vector)]
        else:
            pair = even_and_odd(builder, vector)
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(lanes, 2)(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Writes lanes of the array's own type, or eight copies of a number."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = spread(context, builder, values[2], lanes, LanesType(array.dtype, LANES))
        _ElementAddress(context, builder, signature, values).write(vector)

    return types.void(array, index, lanes), build


@intrinsic
def store_levels(_: Any, picture: Any, index: Any, levels: Any) -> Any:
    """Writes sixteen whole grey levels to a uint8 picture."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = builder.trunc(values[2], integers(8, SHORT_LANES))
        _ElementAddress(context, builder, signature, values).write(vector)

    return types.void(picture, index, SHORT), build


def _join_bytes(builder: Any, even: Any, odd: Any) -> Any:
    """The inverse of `_split_bytes`."""
    if for_neon():
        even, odd = (builder.trunc(half, integers(8, SHORT_LANES)) for half in (even, odd))
        return shuffle(builder, even, _INTERLEAVED, odd)
    return builder.or_(even, builder.shl(odd, constant(odd, 8)))


@intrinsic
def store_rounded(_: Any, picture: Any, index: Any, levels: Any) -> Any:
    """Writes eight floats, which must lie between black and white, to an int16 picture."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        steps = builder.fmul(values[2], constant(values[2], 2**PIXEL_BITS))
        whole = builder.fptosi(builder.fadd(steps, constant(steps, 0.5)), integers(32, LANES))
        vector = builder.trunc(whole, integers(16, LANES))
        _ElementAddress(context, builder, signature, values).write(vector)

    return types.void(picture, index, FLOAT), build


@intrinsic
def store_pairs(_: Any, picture: Any, index: Any, even: Any, odd: Any) -> Any:
    """Writes 32 pixels, which must lie between black and white. Grey levels are rounded."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first, second = values[2:]
        if picture.dtype == types.uint8:
            half, bits = constant(first, 1 << PIXEL_BITS - 1), constant(first, PIXEL_BITS)
            levels = (builder.lshr(builder.add(pixels, half), bits) for pixels in values[2:])
            vector = _join_bytes(builder, *levels)
        else:
            vector = shuffle(builder, first, _INTERLEAVED, second)
        _ElementAddress(context, builder, signature, values).write(vector)

    return types.void(picture, index, SHORT, SHORT), build
