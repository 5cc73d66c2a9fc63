/* Types for numbers and words that may lie at any address, aligned or not, and a way to view raw memory from Cython. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The build's -fno-strict-aliasing lets these types alias any other. They must not be marked may_alias as well,
   because GCC for Arm64 crashes where a number with both attributes is passed by value. */
#define LOOSE __attribute__((aligned(1)))
typedef uint8_t LOOSE u8;
typedef uint16_t LOOSE u16;
typedef uint32_t LOOSE u32;
typedef uint64_t LOOSE u64;
typedef int8_t LOOSE i8;
typedef int16_t LOOSE i16;
typedef int32_t LOOSE i32;
typedef int64_t LOOSE i64;
typedef float LOOSE f32;
typedef double LOOSE f64;
typedef struct __attribute__((packed)) { uint8_t __attribute__((vector_size(16))) bytes; } u128;
typedef struct __attribute__((packed)) { uint8_t __attribute__((vector_size(32))) bytes; } u256;
typedef uint64_t __attribute__((vector_size(16))) LOOSE two_u64;

/* These macros reinterpret the bits of a float as an integer, or the other way round. */
#define bits_of(x) ((union { float value; uint32_t bits; }){.value = (x)}.bits)
#define float_of(x) ((union { float value; uint32_t bits; }){.bits = (x)}.value)
#define long_bits_of(x) ((union { double value; uint64_t bits; }){.value = (x)}.bits)
#define double_of(x) ((union { double value; uint64_t bits; }){.bits = (x)}.value)

/* Make `view` a memoryview of m by n elements at `start`, with the given steps in bytes. Its owner is None, so it needs
   no buffer request, no reference count and no GIL.

   The macro fills in a struct that is private to Cython, so it checks that the struct has the five fields that it knows
   and no others. The checks are inside the macro because Cython defines the struct after it includes this file. */
#define point_view(view, start, m, n, m_step, n_step)                                                             \
    do {                                                                                                          \
        enum { DIMS_BYTES = sizeof((view).shape), POINTER_BYTES = sizeof(void *) };                               \
        _Static_assert(offsetof(__Pyx_memviewslice, memview) == 0 &&                                              \
                           offsetof(__Pyx_memviewslice, data) == POINTER_BYTES &&                                 \
                           offsetof(__Pyx_memviewslice, shape) == 2 * POINTER_BYTES &&                            \
                           offsetof(__Pyx_memviewslice, strides) == 2 * POINTER_BYTES + DIMS_BYTES &&             \
                           offsetof(__Pyx_memviewslice, suboffsets) == 2 * POINTER_BYTES + 2 * DIMS_BYTES &&      \
                           sizeof(__Pyx_memviewslice) == 2 * POINTER_BYTES + 3 * DIMS_BYTES &&                    \
                           sizeof((view).shape[0]) == sizeof(Py_ssize_t),                                         \
                       "Cython has changed the layout of its memoryview slices: update point_view in words.h");   \
        (view) = (__Pyx_memviewslice){.memview = (void *)Py_None, .data = (char *)(start), .shape = {m, n},       \
                                      .strides = {m_step, n_step}, .suboffsets = {-1, -1}};                       \
    } while (0)
