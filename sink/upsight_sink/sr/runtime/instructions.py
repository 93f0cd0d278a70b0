"""Each processor's instructions for bytes, as LLVM IR. `vectors` offers them to the kernels.

Every method takes and gives registers of int32 lanes, whatever those hold: four bytes, two 16-bit
sums or one of 32 bits.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

BYTE, SHORT, INT = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def constant(values: Iterable[int]) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(INT, len(values)), values)


def pick(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(vector, vector, constant(lanes))


def repeat(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT(0))
    return pick(builder, single, [0] * count)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _join(builder: Any, *parts: Any) -> Any:
    if len(parts) == 1:
        return parts[0]
    first, second = _join(builder, *parts[: len(parts) // 2]), _join(builder, *parts[len(parts) // 2 :])
    return builder.shuffle_vector(first, second, constant(range(2 * first.type.count)))


def _view(builder: Any, vector: Any, element: Any) -> Any:
    bits = vector.type.count * vector.type.element.width
    return builder.bitcast(vector, ir.VectorType(element, bits // element.width))


def _filled(like: Any, value: int) -> Any:
    return like.type([value] * like.type.count)


def _interleave(builder: Any, packed: Any) -> Any:
    """Each 16 bytes of `packed` hold four lanes of a first operand, then four of a second, and so on."""
    order = (byte // 16 * 16 + byte % 4 * 4 + byte % 16 // 4 for byte in range(packed.type.count))
    return _view(builder, pick(builder, packed, order), INT)


class Generic:
    """Plain LLVM, which compiles for any processor."""

    lanes = 8
    """Of a vector. The convolution's eight running sums must fit the registers."""
    register_lanes = 8
    short_sums = True
    """Whether `accumulate` keeps two 16-bit sums in a lane, one for each pair of bytes, or one of 32 bits."""
    value_offset = 0
    """What `accumulate` expects to have been taken off each value: with 128 they are signed bytes."""

    def by_register(self, builder: Any, emit: Callable[..., Any], *operands: Any) -> Any:
        """Apply one of the methods to whole vectors."""
        step = self.register_lanes
        registers = (range(first, first + step) for first in range(0, self.lanes, step))
        results = (emit(builder, *(pick(builder, o, lanes) for o in operands)) for lanes in registers)
        return _join(builder, *results)

    def load_repeated(self, builder: Any, address: Any) -> list[Any]:
        """Four vectors, each filled with one of the four values at `address`."""
        words = (builder.load(builder.gep(address, [INT(index)])) for index in range(4))
        return [repeat(builder, word, self.lanes) for word in words]

    def accumulate(self, builder: Any, partial: Any, values: Any, weights: Any) -> Any:
        products = self._pair_products(builder, values, weights)
        return _view(builder, builder.add(_view(builder, partial, SHORT), products), INT)

    def widen(self, builder: Any, partial: Any) -> Any:
        """The total of each lane's two signed 16-bit sums."""
        sixteen = _filled(partial, 16)
        low = builder.ashr(builder.shl(partial, sixteen), sixteen)
        return builder.add(low, builder.ashr(partial, sixteen))

    def dot4(self, builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
        if not self.short_sums:
            return self.accumulate(builder, sums, unsigned, signed)
        pairs = _view(builder, self._pair_products(builder, unsigned, signed), INT)
        return builder.add(sums, self.widen(builder, pairs))

    def pack(self, builder: Any, *words: Any) -> Any:
        packed, zero, full = (_filled(words[0], value) for value in (0, 0, 255))
        for index, word in enumerate(words):
            word = builder.select(builder.icmp_signed("<", word, zero), zero, word)
            word = builder.select(builder.icmp_signed("<", word, full), word, full)
            packed = builder.or_(packed, builder.shl(word, _filled(word, 8 * index)))
        return packed

    def _pair_products(self, builder: Any, unsigned: Any, signed: Any) -> Any:
        unsigned, signed = _view(builder, unsigned, SHORT), _view(builder, signed, SHORT)
        eight = _filled(signed, 8)
        low = builder.mul(
            builder.and_(unsigned, _filled(unsigned, 255)), builder.ashr(builder.shl(signed, eight), eight)
        )
        return builder.add(low, builder.mul(builder.lshr(unsigned, eight), builder.ashr(signed, eight)))


class X86(Generic):
    """SSSE3, AVX2 or AVX-512, by the `bits` of a register, with or without VNNI."""

    def __init__(self, bits: int, vnni: bool = False) -> None:
        self.lanes, self.register_lanes, self.short_sums = 32 if bits == 512 else 8, bits // 32, not vnni
        names = {
            128: ("ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd", "sse2.packssdw.128", "sse2.packuswb.128"),
            256: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd", "avx2.packssdw", "avx2.packuswb"),
            512: (
                "avx512.pmaddubs.w.512",
                "avx512.pmaddw.d.512",
                "avx512.packssdw.512",
                "avx512.packuswb.512",
            ),
        }[bits]
        self._pmaddubsw, self._pmaddwd, self._packssdw, self._packuswb = (f"llvm.x86.{n}" for n in names)
        self._vpdpbusd = f"llvm.x86.avx512.vpdpbusd.{bits}"  # AVX-VNNI's too.
        self._shorts, self._bytes = ir.VectorType(SHORT, bits // 16), ir.VectorType(BYTE, bits // 8)

    def accumulate(self, builder: Any, partial: Any, values: Any, weights: Any) -> Any:
        if self.short_sums:
            return super().accumulate(builder, partial, values, weights)
        return call(builder, self._vpdpbusd, partial.type, partial, values, weights)

    def widen(self, builder: Any, partial: Any) -> Any:
        shorts = _view(builder, partial, SHORT)
        return call(builder, self._pmaddwd, partial.type, shorts, _filled(shorts, 1))

    def pack(self, builder: Any, *words: Any) -> Any:
        pairs = (call(builder, self._packssdw, self._shorts, *pair) for pair in (words[:2], words[2:]))
        return _interleave(builder, call(builder, self._packuswb, self._bytes, *pairs))

    def _pair_products(self, builder: Any, unsigned: Any, signed: Any) -> Any:
        factors = (_view(builder, factor, BYTE) for factor in (unsigned, signed))
        return call(builder, self._pmaddubsw, self._shorts, *factors)


class Neon(Generic):
    """64-bit Arm. Before Armv8.6 it multiplies only bytes that are both signed or both unsigned."""

    register_lanes = 4
    value_offset = 128

    def __init__(self, dotprod: bool) -> None:
        self.short_sums = not dotprod

    def load_repeated(self, builder: Any, address: Any) -> list[Any]:
        # One load for all four, since `sdot` can take its weights from any lane of a register.
        words = builder.load(
            builder.bitcast(address, ir.VectorType(address.type.pointee, 4).as_pointer()), align=4
        )
        return [pick(builder, words, [index] * self.lanes) for index in range(4)]

    def accumulate(self, builder: Any, partial: Any, values: Any, weights: Any) -> Any:
        if not self.short_sums:
            factors = (_view(builder, factor, BYTE) for factor in (values, weights))
            return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", partial.type, partial, *factors)
        shorts, *pairs = (_view(builder, operand, SHORT) for operand in (partial, values, weights))
        for shift in (0, 8):
            lowered = (builder.lshr(pair, _filled(pair, shift)) for pair in pairs)
            factors = (builder.trunc(pair, ir.VectorType(BYTE, 8)) for pair in lowered)
            products = call(builder, "llvm.aarch64.neon.smull.v8i16", shorts.type, *factors)
            shorts = builder.add(shorts, products)
        return _view(builder, shorts, INT)

    def widen(self, builder: Any, partial: Any) -> Any:
        return call(
            builder, "llvm.aarch64.neon.saddlp.v4i32.v8i16", partial.type, _view(builder, partial, SHORT)
        )

    def dot4(self, builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
        if self.short_sums:
            return super().dot4(builder, sums, unsigned, signed)
        # Flipping a byte's top bit adds -128, whose products are then taken off again.
        lowest = _filled(sums, 0x80808080)
        excess = self.accumulate(builder, _filled(sums, 0), lowest, signed)
        return builder.sub(self.accumulate(builder, sums, builder.xor(unsigned, lowest), signed), excess)

    def pack(self, builder: Any, *words: Any) -> Any:
        four_shorts, eight_bytes = ir.VectorType(SHORT, 4), ir.VectorType(BYTE, 8)
        shorts = [call(builder, "llvm.aarch64.neon.sqxtun.v4i16", four_shorts, word) for word in words]
        pairs = (_join(builder, *pair) for pair in (shorts[:2], shorts[2:]))
        halves = (call(builder, "llvm.aarch64.neon.uqxtn.v8i8", eight_bytes, pair) for pair in pairs)
        return _interleave(builder, _join(builder, *halves))


def instructions_for(triple: str, processor: str, features: str) -> Generic:
    """The best that LLVM will compile for a processor, named as LLVM names it."""
    if triple.startswith(("aarch64", "arm64")):
        return Neon(_has_dotprod(triple, processor, features))
    present = features.split(",")
    if "+avx512bw" in present:
        return X86(512, "+avx512vnni" in present)
    if "+avx2" in present:
        return X86(256, "+avxvnni" in present)
    return X86(128) if "+ssse3" in present else Generic()


_SUM_OF_SQUARES = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @sum_of_squares(<16 x i8> %bytes) {
    %words = sext <16 x i8> %bytes to <16 x i32>
    %squares = mul <16 x i32> %words, %words
    %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %squares)
    ret i32 %sum
}
"""


def _has_dotprod(triple: str, processor: str, features: str) -> bool:
    """An Arm host's features may leave out what its name implies, so see what LLVM compiles."""
    machine = binding.Target.from_triple(triple).create_target_machine(processor, features)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_SUM_OF_SQUARES))
