"""Which of our instruction sets the CPU runs."""

cdef extern from "system.h" nogil:
    const bint IS_ARM
    void cpuid(unsigned leaf, unsigned* registers)
    unsigned saved_registers()

# All that meson.build's flags allow the compiler to use, the implied ones too.
cdef enum:
    SSE3 = 1 << 0  # In ECX of leaf 1.
    SSSE3 = 1 << 9
    FMA = 1 << 12
    SSE41 = 1 << 19
    SSE42 = 1 << 20
    POPCNT = 1 << 23
    OSXSAVE = 1 << 27
    AVX = 1 << 28
    F16C = 1 << 29

    AVX2 = 1 << 5  # In EBX of leaf 7.
    BMI2 = 1 << 8
    AVX512F = 1 << 16
    AVX512DQ = 1 << 17
    AVX512BW = 1 << 30
    AVX512VL = -0x8000_0000

    AVX512VBMI = 1 << 1  # In ECX of leaf 7.

    AVX_REGISTERS = 0x06  # Among those that the system saves for each thread.
    AVX512_REGISTERS = 0xE6


cdef inline bint has(unsigned features, unsigned wanted) noexcept:
    return features & wanted == wanted


cdef inline list runnable_sets():
    """The best is last. Any module that calls this is built for all CPUs, and is loaded before those that are not."""
    cdef unsigned[4] leaves, first, seventh
    if IS_ARM:
        return ["neon"]
    cpuid(0, leaves)
    cpuid(1, first)
    cpuid(7, seventh)
    if not has(first[2], SSE3 | SSSE3 | SSE41 | SSE42 | POPCNT):
        raise ImportError("stridekit needs a CPU with SSE4.2 and POPCNT (x86-64-v2), and this one is older")
    if not (
        leaves[0] >= 7 and has(first[2], OSXSAVE | AVX | F16C | FMA) and has(seventh[1], AVX2 | BMI2)
        and has(saved_registers(), AVX_REGISTERS)
    ):
        return ["baseline"]
    if not (
        has(seventh[1], AVX512F | AVX512DQ | AVX512BW | AVX512VL)
        and has(seventh[2], AVX512VBMI) and has(saved_registers(), AVX512_REGISTERS)
    ):
        return ["baseline", "avx2"]
    return ["baseline", "avx2", "avx512"]
