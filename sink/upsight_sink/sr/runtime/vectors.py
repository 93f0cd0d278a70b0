"""Explicit SIMD vectors for Numba kernels.

A vector holds `LANES` float32 or int32 values. Python's operators work on it lane by lane, and a
scalar beside a vector is repeated across the lanes. Everything is generic LLVM that compiles for
any processor, but for the work on bytes, which takes its `instructions` from the one at hand. With
NUMBA_BOUNDSCHECK=1 every lane of every load, store and gather is checked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from upsight_sink.sr.runtime.instructions import INT, call, constant, instructions_for, pick, repeat

Vector: TypeAlias = Any

binding.initialize_native_target()
binding.initialize_native_asmprinter()
INSTRUCTIONS = instructions_for(
    binding.get_process_triple(),
    binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME,
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES,
)
LANES = INSTRUCTIONS.lanes


class VectorType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"{element}x{LANES}")


_FLOATS, _INTS, _MASK = map(VectorType, (types.float32, types.int32, types.boolean))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.element].get_value_type(), LANES))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    if isinstance(given, VectorType):
        if (given, wanted) == (_INTS, _FLOATS):
            return builder.sitofp(value, context.get_value_type(_FLOATS))
        return value
    return repeat(builder, context.cast(builder, value, given, wanted.element), LANES)


def _common_type(*operands: Any) -> VectorType:
    floating = any(operand == _FLOATS or isinstance(operand, types.Float) for operand in operands)
    return _FLOATS if floating else _INTS


def _binary(on_floats: Any, on_ints: Any = None, result: VectorType | None = None) -> Any:
    """An intrinsic from what to emit for each kind of lane: `emit(builder, left, right)`."""

    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Any:
        common = _common_type(left, right)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = zip(arguments, signature.args, strict=True)
            emit = on_floats if common == _FLOATS else on_ints
            return emit(builder, *(_as_vector(context, builder, *operand, common) for operand in operands))

        return (result or common)(left, right), generate

    return operation


def _unary(emit: Callable[[Any, Any], Any], result: Any = _FLOATS) -> Any:
    @intrinsic
    def operation(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, _as_vector(context, builder, arguments[0], value, _FLOATS))

        return result(value), generate

    return operation


def _bind(operation: Any, *operators: Any) -> None:
    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) or isinstance(right, VectorType):
            return lambda left, right: operation(left, right)
        return None

    for symbol in operators:
        overload(symbol, strict=False, jit_options={"forceinline": True})(choose)


def _float_less(builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered("<", left, right)


def _int_less(builder: Any, left: Any, right: Any) -> Any:
    return builder.icmp_signed("<", left, right)


def _contracting(name: str) -> Any:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=("contract",))


def _float_function(name: str) -> Any:
    return _unary(lambda builder, value: call(builder, f"llvm.{name}.v{LANES}f32", value.type, value))


_Builder = ir.IRBuilder
_bind(_binary(_contracting("fadd"), _Builder.add), operator.add, operator.iadd)
_bind(_binary(_contracting("fsub"), _Builder.sub), operator.sub, operator.isub)
_bind(_binary(_contracting("fmul"), _Builder.mul), operator.mul, operator.imul)
_bind(_binary(_Builder.fdiv), operator.truediv)
_bind(_binary(None, _Builder.shl), operator.lshift)
_bind(_binary(None, _Builder.lshr), operator.rshift)
_bind(_binary(None, _Builder.and_), operator.and_)
_bind(_binary(None, _Builder.or_), operator.or_)
_bind(_binary(None, _Builder.xor), operator.xor)
_bind(_binary(_float_less, _int_less, _MASK), operator.lt)

# Where the left operand is NaN these give the right one, so clipping also removes NaN.
minimum = _binary(
    lambda builder, left, right: builder.select(_float_less(builder, left, right), left, right),
    lambda builder, left, right: builder.select(_int_less(builder, left, right), left, right),
)
maximum = _binary(
    lambda builder, left, right: builder.select(_float_less(builder, right, left), left, right),
    lambda builder, left, right: builder.select(_int_less(builder, right, left), left, right),
)
magnitude = _float_function("fabs")
square_root = _float_function("sqrt")
floats = _unary(lambda builder, value: value)
truncate = _unary(lambda builder, value: builder.fptosi(value, ir.VectorType(INT, LANES)), _INTS)


def _sum_lanes(builder: Any, value: Any) -> Any:
    while (half := value.type.count // 2) > 0:
        value = builder.fadd(pick(builder, value, range(half)), pick(builder, value, range(half, 2 * half)))
    return builder.extract_element(value, INT(0))


total = _unary(_sum_lanes, types.float32)


@intrinsic
def ints(typing: Any, value: Any) -> Any:
    """An integer in every lane."""
    return _INTS(value), lambda context, builder, _, given: _as_vector(
        context, builder, given[0], value, _INTS
    )


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2, ..."""
    return _INTS(), lambda *_: constant(range(LANES))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    common = _common_type(chosen, otherwise)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(arguments[0], *(_as_vector(context, builder, *o, common) for o in operands))

    return common(mask, chosen, otherwise), generate


def _address(
    context: Any, builder: Any, signature: Any, arguments: Any, vector: VectorType, count: int = LANES
) -> Any:
    """Where the lanes that start at `array[index]` lie. No index counts from the end."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    if context.enable_boundscheck:
        shape = cgutils.unpack_tuple(builder, array.shape)
        last_lane = builder.add(index[-1], index[-1].type(count - 1))
        for position, size in (*zip(index, shape, strict=True), (last_lane, shape[-1])):
            _check(context, builder, position, size)
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


def _check(context: Any, builder: Any, position: Any, size: Any) -> None:
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", position, size)):
        context.call_conv.return_user_exc(builder, IndexError, ("vector index is out of bounds",))


def _vector_of(array: Any) -> VectorType:
    if array.layout != "C" or array.dtype not in (types.float32, types.int32):
        raise TypeError(f"vectors need a C-contiguous float32 or int32 array, not {array}")
    return _FLOATS if array.dtype == types.float32 else _INTS


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The lanes from `array[index]` onwards; `index` is a tuple."""
    vector = _vector_of(array)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, vector), align=4)

    return vector(array, index), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write the lanes from `array[index]` onwards."""
    vector = _vector_of(array)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _as_vector(context, builder, arguments[2], value, vector)
        builder.store(lanes, _address(context, builder, signature, arguments, vector), align=4)

    return types.void(array, index, value), generate


def _gathered(context: Any, builder: Any, array: Any, operands: Any, element: Any) -> Any:
    """An `element` for each lane. `operands` are the array, the lanes' offsets and a start for them all."""
    source, (offsets, start) = context.make_array(array)(context, builder, operands[0]), operands[1:]
    first, lanes = builder.gep(source.data, [start]), ir.VectorType(element, LANES)(ir.Undefined)
    for lane in map(INT, range(LANES)):
        offset = builder.zext(builder.extract_element(offsets, lane), source.nitems.type)
        if context.enable_boundscheck:
            last = builder.add(start, offset.type(element.width // array.dtype.bitwidth - 1))
            _check(context, builder, builder.add(offset, last), source.nitems)
        address = builder.bitcast(builder.gep(first, [offset]), element.as_pointer())
        lanes = builder.insert_element(lanes, builder.load(address, align=1), lane)
    return lanes


@intrinsic
def gather(typing: Any, array: Any, offsets: Any, start: Any) -> Any:
    """In each lane, the four bytes from element `start + offsets` of the flattened C-contiguous array.

    Gathers that differ only in `start` share the work of taking `offsets` apart.
    """
    vector = _FLOATS if array.dtype == types.float32 else _INTS

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = _gathered(context, builder, array, arguments, INT)
        return builder.bitcast(words, context.get_value_type(vector))

    return vector(array, offsets, types.intp), generate


@intrinsic
def gather_pair(typing: Any, array: Any, offsets: Any, start: Any) -> Any:
    """As `gather`, and then the four bytes after those, for hardly more work."""
    pair = types.UniTuple(_INTS, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = _gathered(context, builder, array, arguments, ir.IntType(64))
        words = builder.bitcast(both, ir.VectorType(INT, 2 * LANES))
        return context.make_tuple(
            builder, pair, [pick(builder, words, range(n, 2 * LANES, 2)) for n in (0, 1)]
        )

    return pair(array, offsets, types.intp), generate


def _emit(method: Any) -> Any:
    return lambda context, builder, signature, operands: INSTRUCTIONS.by_register(builder, method, *operands)


@intrinsic
def pack_bytes(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Four int vectors, each held within 0 to 255, as the four bytes of one."""
    return _INTS(_INTS, _INTS, _INTS, _INTS), _emit(INSTRUCTIONS.pack)


@intrinsic
def dot4(typing: Any, sums: Any, values: Any, weights: Any) -> Any:
    """Add to each lane of `sums` its four unsigned bytes of `values` times the four signed of `weights`.

    The weights must lie within -64 to 64, so that two products fit 16 bits.
    """
    return _INTS(_INTS, _INTS, _INTS), _emit(INSTRUCTIONS.dot4)


@intrinsic
def load_repeated(typing: Any, array: Any, index: Any) -> Any:
    """Four vectors, each filled with one of the four values from `array[index]` onwards."""
    vector = _vector_of(array)
    four = types.UniTuple(vector, 4)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _address(context, builder, signature, arguments, vector, 4)
        address = builder.bitcast(first, context.get_value_type(vector.element).as_pointer())
        return context.make_tuple(builder, four, INSTRUCTIONS.load_repeated(builder, address))

    return four(array, index), generate


@intrinsic
def begin_run(typing: Any, sums: Any, origin: Any) -> Any:
    """The partial sums for a run of `accumulate`, which `end_run` adds to `sums`.

    A run does the work of many `dot4` in the processor's quickest way. Where `INSTRUCTIONS.short_sums`,
    each half of a lane starts at its half of `origin`, may wrap, and must end as a signed 16-bit number.
    Elsewhere `origin` must be zero.
    """
    return _INTS(_INTS, _INTS), lambda _, __, ___, given: given[1] if INSTRUCTIONS.short_sums else given[0]


@intrinsic
def accumulate(typing: Any, partial: Any, values: Any, weights: Any) -> Any:
    """As `dot4`, but within a run, and on values that are lowered by `INSTRUCTIONS.value_offset`."""
    return _INTS(_INTS, _INTS, _INTS), _emit(INSTRUCTIONS.accumulate)


@intrinsic
def end_run(typing: Any, sums: Any, partial: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not INSTRUCTIONS.short_sums:
            return arguments[1]
        return builder.add(arguments[0], INSTRUCTIONS.by_register(builder, INSTRUCTIONS.widen, arguments[1]))

    return _INTS(_INTS, _INTS), generate
