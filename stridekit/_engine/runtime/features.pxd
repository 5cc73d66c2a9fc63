"""Finds out which of our instruction sets the CPU runs."""

cdef extern from "system.h" nogil:
    const bint IS_ARM
    void cpuid(unsigned leaf, unsigned* registers)  # It fills in EAX, EBX, ECX and EDX.
    unsigned saved_registers()  # It returns a bit for each kind of register that the system saves for a thread.

cdef enum:
    EAX, EBX, ECX

# These are all the features that the flags in meson.build let the compiler use, including those that they imply.
cdef enum:
    # These bits are in ECX of leaf 1.
    SSE3 = 1 << 0
    SSSE3 = 1 << 9
    FMA = 1 << 12
    SSE41 = 1 << 19
    SSE42 = 1 << 20
    POPCNT = 1 << 23
    OSXSAVE = 1 << 27
    AVX = 1 << 28
    F16C = 1 << 29

    # These bits are in EBX of leaf 7.
    AVX2 = 1 << 5
    BMI2 = 1 << 8
    AVX512F = 1 << 16
    AVX512DQ = 1 << 17
    AVX512BW = 1 << 30
    AVX512VL = -0x8000_0000  # This is bit 31, written so that it fits in a C int.

    # This bit is in ECX of leaf 7.
    AVX512VBMI = 1 << 1

    # These bits are in the result of `saved_registers`.
    AVX_REGISTERS = 0x06
    AVX512_REGISTERS = 0xE6


cdef inline bint has_all(unsigned features, unsigned wanted) noexcept:
    return features & wanted == wanted


cdef inline list runnable_sets():
    """Return the names of the instruction sets that this CPU runs, with the best last.

    The module that calls this is built for any CPU and is loaded first, so an old CPU gets an error and not a crash.
    """
    cdef unsigned[4] leaf0, leaf1, leaf7
    if IS_ARM:
        return ["neon"]
    cpuid(0, leaf0)
    cpuid(1, leaf1)
    cpuid(7, leaf7)
    if not has_all(leaf1[ECX], SSE3 | SSSE3 | SSE41 | SSE42 | POPCNT):
        raise ImportError("stridekit needs a CPU with SSE4.2 and POPCNT (x86-64-v2), and this one is older")
    if not (
        leaf0[EAX] >= 7 and has_all(leaf1[ECX], OSXSAVE | AVX | F16C | FMA) and has_all(leaf7[EBX], AVX2 | BMI2)
        and has_all(saved_registers(), AVX_REGISTERS)
    ):
        return ["baseline"]
    if not (
        has_all(leaf7[EBX], AVX512F | AVX512DQ | AVX512BW | AVX512VL)
        and has_all(leaf7[ECX], AVX512VBMI) and has_all(saved_registers(), AVX512_REGISTERS)
    ):
        return ["baseline", "avx2"]
    return ["baseline", "avx2", "avx512"]
