/* Numbers and words at any address. */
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

#define bits_of(x) ((union { float value; uint32_t bits; }){.value = (x)}.bits)
#define float_of(x) ((union { float value; uint32_t bits; }){.bits = (x)}.value)
#define long_bits_of(x) ((union { double value; uint64_t bits; }){.value = (x)}.bits)
#define double_of(x) ((union { double value; uint64_t bits; }){.bits = (x)}.value)

/* A memoryview with no owner needs no buffer request and no GIL. This leans on the layout of Cython's slices. */
#define point_view(view, start, m, n, m_step, n_step) \
    ((view) = (__Pyx_memviewslice){(void *)Py_None, (char *)(start), {m, n}, {m_step, n_step}, {-1, -1}})
