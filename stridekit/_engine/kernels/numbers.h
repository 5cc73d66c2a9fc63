/* The operations of numbers.pxd, which says what each one does, as the intrinsics of each instruction set.

   The first part is plain vector C, which every CPU shares. Then come x86-64, with AVX-512, AVX2 or 16-byte vectors,
   and Arm64. The last part has stand-ins for what a CPU lacks. In the macros, `p` is an address and `v` is a vector,
   or the array of the PARTS vectors of a block. */
#pragma once
#include "words.h"

#if defined(__AVX512VBMI__)
enum { FLOAT_LANES = 16, BLOCK = 32 };
#elif defined(__AVX2__)
enum { FLOAT_LANES = 8, BLOCK = 32 };
#else
enum { FLOAT_LANES = 4, BLOCK = 16 };
#endif
enum { PARTS = BLOCK / FLOAT_LANES };

typedef float f32s __attribute__((vector_size(4 * FLOAT_LANES)));
typedef int32_t i32s __attribute__((vector_size(4 * FLOAT_LANES)));
typedef uint8_t u8s __attribute__((vector_size(BLOCK)));
typedef f32s LOOSE loose_f32s;
typedef u8s LOOSE loose_u8s;

#define load_f32(p) (*(const loose_f32s *)(p))
#define load_byte_block(p) (*(const loose_u8s *)(p))
#define store_byte_block(p, v) (*(loose_u8s *)(p) = (v))
#define store_f32(p, v) (*(loose_f32s *)(p) = (v))
#define as_ints(v) ((i32s)(v))
#define as_floats(v) ((f32s)(v))
#define all_ints(x) ((int32_t)(x) - (i32s){0})
#define all_bytes(x) ((uint8_t)(x) - (u8s){0})
#define all_floats(x) ((float)(x) - (f32s){0})
#define store_u8(p, v) store_byte_block(p, unsigned_bytes(v))
#define store_i8(p, v) store_byte_block(p, signed_bytes(v))
#define to_floats(v) __builtin_convertvector(v, f32s)
#define truncated(v) __builtin_convertvector(v, i32s)
#define is_above(a, b) ((a) > (b))
#define is_equal(a, b) ((a) == (b))
#define bytes_above(a, b) ((u8s)((a) > (b)))
#define bytes_equal(a, b) ((u8s)((a) == (b)))
/* The empty asm makes the compiler load a vector once. It would otherwise load it for each use, which is slow where
   the vector straddles two cache lines. */
#define in_register(v) ({ f32s held = (v); __asm__("" : REGISTER(held)); held; })
/* The empty asm hides which function this is, so the compiler calls it and does not inline it. */
#define out_of_line(function) ({ __auto_type hidden = (function); __asm__("" : "+r"(hidden)); hidden; })

#if defined(__x86_64__)
#include <immintrin.h>
/* X86(name) is an intrinsic on a whole vector, and HALF(name) is one on half a vector. `lane_bytes` and `lane_shorts`
   load one byte or one short for each float lane. The pack instructions work within each 16 bytes, so a permutation
   puts their results back in order. Rounding mode 8 rounds to the nearest, and raises no exception. */
#define REGISTER "+v"
#define bytes_16(p) _mm_loadu_si128((const void *)(p))
#define bytes_8(p) _mm_loadl_epi64((const void *)(p))

#if defined(__AVX512VBMI__)
typedef __m512i whole;
#define X86(name) _mm512_##name
#define HALF(name) _mm256_##name
#define lane_bytes bytes_16
#define lane_shorts(p) _mm256_loadu_si256((const void *)(p))
#define store_f16(p, v) _mm256_storeu_si256((void *)(p), X86(cvtps_ph)(v, 0))
#define nearest_whole(v) X86(roundscale_ps)(v, 8)
#define any_above(a, b) (X86(cmpgt_epi32_mask)((whole)(a), (whole)(b)) != 0)
/* This takes every second lane of `a` and then of `b`, from lane `n` on. */
#define alternate(a, b, n) \
    X86(permutex2var_epi32)( \
        (whole)(a), (whole)((i32s){0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30} + n), (whole)(b))
#define greater_of_pairs(a, b) greater(alternate(a, b, 0), alternate(a, b, 1))
#define store_shorts(p, v, pack) \
    X86(storeu_si512)(p, X86(permutexvar_epi64)(X86(setr_epi64)(0, 2, 4, 6, 1, 3, 5, 7), paired(pack, v, 0)))
#define to_bytes(v, pack) \
    ((u8s)X86(castsi512_si256)(X86(permutexvar_epi32)( \
        (whole)(i32s){0, 4, 8, 12, 1, 5, 9, 13}, X86(pack)(paired(packs_epi32, v, 0), paired(packs_epi32, v, 0)))))

#elif defined(__AVX2__)
typedef __m256i whole;
#define X86(name) _mm256_##name
#define HALF(name) _mm_##name
#define lane_bytes bytes_8
#define lane_shorts bytes_16
#define store_f16(p, v) _mm_storeu_si128((void *)(p), X86(cvtps_ph)(v, 0))
#define store_pair(p, v) X86(storeu_si256)((void *)(p), X86(permute4x64_epi64)(v, 0xD8))
#define greater_of_pairs(a, b) ((i32s)X86(permute4x64_epi64)((whole)pairs_in_lanes(a, b), 0xD8))
#define in_order(v) X86(permutevar8x32_epi32)(v, (whole)(i32s){0, 4, 1, 5, 2, 6, 3, 7})

#else
typedef __m128i whole;
#define X86(name) _mm_##name
#define lane_bytes(p) _mm_cvtsi32_si128(*(const i32 *)(p))
#define lane_shorts bytes_8
#define store_pair(p, v) _mm_storeu_si128((void *)(p), v)
#define in_order(v) (v)
#define greater_of_pairs pairs_in_lanes
#endif

/* This packs two neighbouring vectors of a block into one vector of 16-bit integers. */
#define paired(pack, v, first) X86(pack)((whole)(v)[first], (whole)(v)[first + 1])
#if !defined(__AVX512VBMI__)
#define pairs_in_lanes(a, b) \
    greater(X86(shuffle_ps)((f32s)(a), (f32s)(b), 0x88), X86(shuffle_ps)((f32s)(a), (f32s)(b), 0xDD))
#define nearest_whole(v) X86(round_ps)(v, 8)
#define any_above(a, b) (X86(movemask_ps)((f32s)((a) > (b))) != 0)
#define store_shorts(p, v, pack) (store_pair(p, paired(pack, v, 0)), store_pair((u8 *)(p) + BLOCK, paired(pack, v, 2)))
#define to_bytes(v, pack) ((u8s)in_order(X86(pack)(paired(packs_epi32, v, 0), paired(packs_epi32, v, 2))))
#endif
#if defined(__AVX2__)
#define load_f16(p) X86(cvtph_ps)(lane_shorts(p))
#define load_f8(p, places, mask) \
    X86(cvtph_ps)(HALF(slli_epi16)(HALF(cvtepi8_epi16)(lane_bytes(p)), places) & HALF(set1_epi16)(mask))
#define fused X86(fmadd_ps)
#define on_bytes(name, a, b) ((u8s)_mm256_##name((__m256i)(a), (__m256i)(b)))
#define stream_byte_block(p, v) _mm256_stream_si256((void *)(p), (__m256i)(v))
#define any_byte(mask) (_mm256_movemask_epi8((__m256i)(mask)) != 0)
#else
#define on_bytes(name, a, b) ((u8s)_mm_##name((__m128i)(a), (__m128i)(b)))
#define stream_byte_block(p, v) _mm_stream_si128((void *)(p), (__m128i)(v))
#define any_byte(mask) (_mm_movemask_epi8((__m128i)(mask)) != 0)
#endif
#define load_u8(p) ((i32s)X86(cvtepu8_epi32)(lane_bytes(p)))
#define load_i8(p) ((i32s)X86(cvtepi8_epi32)(lane_bytes(p)))
#define load_u16(p) ((i32s)X86(cvtepu16_epi32)(lane_shorts(p)))
#define load_i16(p) ((i32s)X86(cvtepi16_epi32)(lane_shorts(p)))
#define unsigned_bytes(v) to_bytes(v, packus_epi16)
#define signed_bytes(v) to_bytes(v, packs_epi16)
#define lesser_bytes(a, b) on_bytes(min_epi8, a, b)
#define greater_bytes(a, b) on_bytes(max_epi8, a, b)
#define store_u16(p, v) store_shorts(p, v, packus_epi32)
#define store_i16(p, v) store_shorts(p, v, packs_epi32)
#define rounded(v) ((i32s)X86(cvtps_epi32)(v))
#define lesser(a, b) ((i32s)X86(min_epi32)((whole)(a), (whole)(b)))
#define greater(a, b) ((i32s)X86(max_epi32)((whole)(a), (whole)(b)))
#define greater_unsigned(a, b) ((i32s)X86(max_epu32)((whole)(a), (whole)(b)))

#elif defined(__aarch64__)
#include <arm_neon.h>
#define REGISTER "+w"
#define bytes_4(p) vcreate_u8(*(const u32 *)(p))
#define bytes_8(p) vld1_u8((const uint8_t *)(p))
#define load_u8(p) ((i32s)vmovl_u16(vget_low_u16(vmovl_u8(bytes_4(p)))))
#define signed_shorts(p) vget_low_s16(vmovl_s8((int8x8_t)bytes_4(p)))
#define load_i8(p) ((i32s)vmovl_s16(signed_shorts(p)))
#define load_u16(p) ((i32s)vmovl_u16((uint16x4_t)bytes_8(p)))
#define load_i16(p) ((i32s)vmovl_s16((int16x4_t)bytes_8(p)))
#define load_f16(p) ((f32s)vcvt_f32_f16((float16x4_t)bytes_8(p)))
#define load_f8(p, places, mask) \
    ((f32s)vcvt_f32_f16((float16x4_t)(vshl_s16(signed_shorts(p), vdup_n_s16(places)) & vdup_n_s16(mask))))
#define store_f16(p, v) vst1_u8((uint8_t *)(p), (uint8x8_t)vcvt_f16_f32((float32x4_t)(v)))
#define paired(pack, v, first) pack##_high_s32(pack##_s32((int32x4_t)(v)[first]), (int32x4_t)(v)[first + 1])
#define store_16(p, v) vst1q_u8((uint8_t *)(p), (uint8x16_t)(v))
#define store_shorts(p, v, pack) (store_16(p, paired(pack, v, 0)), store_16((u8 *)(p) + BLOCK, paired(pack, v, 2)))
#define to_bytes(v, pack) ((u8s)pack##_high_s16(pack##_s16(paired(vqmovn, v, 0)), paired(vqmovn, v, 2)))
#define unsigned_bytes(v) to_bytes(v, vqmovun)
#define signed_bytes(v) to_bytes(v, vqmovn)
#define lesser_bytes(a, b) ((u8s)vminq_s8((int8x16_t)(a), (int8x16_t)(b)))
#define greater_bytes(a, b) ((u8s)vmaxq_s8((int8x16_t)(a), (int8x16_t)(b)))
#define fused(a, b, c) ((f32s)vfmaq_f32((float32x4_t)(c), (float32x4_t)(a), (float32x4_t)(b)))
#define store_u16(p, v) store_shorts(p, v, vqmovun)
#define store_i16(p, v) store_shorts(p, v, vqmovn)
#define nearest_whole(v) ((f32s)vrndnq_f32((float32x4_t)(v)))
#define rounded(v) ((i32s)vcvtnq_s32_f32((float32x4_t)(v)))
#define lesser(a, b) ((i32s)vminq_s32((int32x4_t)(a), (int32x4_t)(b)))
#define greater(a, b) ((i32s)vmaxq_s32((int32x4_t)(a), (int32x4_t)(b)))
#define greater_unsigned(a, b) ((i32s)vmaxq_u32((uint32x4_t)(a), (uint32x4_t)(b)))
#define greater_of_pairs(a, b) ((i32s)vpmaxq_s32((int32x4_t)(a), (int32x4_t)(b)))
#define stream_byte_block store_byte_block
#define any_byte(mask) (vmaxvq_u32((uint32x4_t)(mask)) != 0)
#define any_above(a, b) any_byte((a) > (b))
#endif

#ifdef fused
#define HAS_FUSED 1
#else
#define HAS_FUSED 0
#define fused(a, b, c) ((a) * (b) + (c))
#endif

#ifdef load_f16
#define HAS_F16 1
#else
/* These dummies only let the kernels compile. No kernel calls them unless HAS_F16. */
#define HAS_F16 0
#define load_f16(p) all_floats(0)
#define load_f8(p, places, mask) all_floats(places)
#define store_f16(p, v)
#endif
