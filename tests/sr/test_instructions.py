"""What LLVM makes of each processor's instructions. This compiles for them all, and runs none."""

import re

import pytest
from llvmlite import binding, ir

from upsight_sink.sr.runtime.instructions import INT, instructions_for

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
# As LLVM reports them for a Raspberry Pi 5: its dot product is not among them.
ARM_FEATURES = "+crc,+fp-armv8,+neon"


def assembly_of_a_tap(triple, processor, features):
    """Four outputs for one vector, then packed, and a `dot4` on the result."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    chosen, module = instructions_for(triple, processor, features), ir.Module()
    vector = ir.VectorType(INT, chosen.lanes)
    function = ir.Function(module, ir.FunctionType(vector, [vector, vector, INT.as_pointer()]), "tap")
    builder, (start, values, address) = ir.IRBuilder(function.append_basic_block()), function.args
    sums = [
        chosen.by_register(builder, chosen.accumulate, start, values, weights)
        for weights in chosen.load_repeated(builder, address)
    ]
    if chosen.short_sums:
        sums = [chosen.by_register(builder, chosen.widen, partial) for partial in sums]
    builder.ret(
        chosen.by_register(
            builder, chosen.dot4, start, chosen.by_register(builder, chosen.pack, *sums), values
        )
    )
    machine = binding.Target.from_triple(triple).create_target_machine(processor, features)
    return machine.emit_assembly(binding.parse_assembly(str(module)))


@pytest.mark.parametrize(
    ("triple", "processor", "features", "instruction", "count"),
    [
        (X86, "tremont", "+ssse3", r"\tpmaddubsw.*xmm", 10),
        (X86, "haswell", "+avx2", r"vpmaddubsw.*ymm", 5),
        (X86, "alderlake", "+avx2,+avxvnni,-avx512bw,-avx512vnni", r"\{vex\}\s+vpdpbusd.*ymm", 5),
        (X86, "skylake-avx512", "+avx2,+avx512bw", r"vpmaddubsw.*zmm", 10),
        (X86, "znver4", "+avx2,+avx512bw,+avx512vnni", r"vpdpbusd.*zmm", 10),
        (ARM, "cortex-a72", ARM_FEATURES, r"smlal", 16),
        (ARM, "cortex-a76", ARM_FEATURES, r"sdot.*\.4b\[\d\]", 8),
        (ARM, "generic", "+dotprod", r"sdot.*\.4b\[\d\]", 8),
    ],
)
def test_each_processor_gets_its_own_multiplication(triple, processor, features, instruction, count):
    assert len(re.findall(instruction, assembly_of_a_tap(triple, processor, features))) == count
