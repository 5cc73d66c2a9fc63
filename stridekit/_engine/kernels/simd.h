/* The vector operations that Cython cannot spell, for the instruction set that this file is compiled for.

   vectors.pxd says what each operation does. A vector is made of lanes of 16 bytes, and its zips and shuffles stay
   within a lane. A window is the bytes that one shuffle of a program can pick from.

       instruction set    VECTOR    WINDOW    WIDEST (the largest register in use)
       SSE4.2, NEON       16        16        16
       AVX2               32        16        32
       AVX-512            32        64        64

   With AVX-512 a vector still has 32 bytes, because rows are seldom aligned to 64. */
#pragma once
#include "words.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define lane_at(p) _mm_loadu_si128((const void *)(p))
#if defined(__AVX2__)
typedef __m256i vector;
#define OP(name) _mm256_##name
#define BITS(name) _mm256_##name##_si256
#define load_lane(p) OP(castsi128_si256)(lane_at(p))
#define load_lanes(p, q) OP(inserti128_si256)(load_lane(p), lane_at(q), 1)
#define load_in_each_lane(p) OP(broadcastsi128_si256)(lane_at(p))
#define store_lane(p, v, n) _mm_storeu_si128((void *)(p), (n) ? OP(extracti128_si256)(v, 1) : OP(castsi256_si128)(v))
#define join_lanes(a, m, b, n) \
    ((m) == (n) ? ((m) ? OP(permute2x128_si256)(a, b, 0x31) : OP(permute2x128_si256)(a, b, 0x20)) \
                : OP(blend_epi32)(a, b, 0xF0))
#else
typedef __m128i vector;
#define OP(name) _mm_##name
#define BITS(name) _mm_##name##_si128
#endif
#define load(p) BITS(loadu)((const void *)(p))
#define store(p, v) BITS(storeu)((void *)(p), v)
#define stream(p, v) BITS(stream)((void *)(p), v)
#define stream_word(p, value) _mm_stream_si64((long long *)(p), value)
#define end_streaming _mm_sfence
#define STREAMS 1
#define zip_low(bits, a, b) OP(unpacklo_epi##bits)(a, b)
#define zip_high(bits, a, b) OP(unpackhi_epi##bits)(a, b)
#define shuffle_lanes OP(shuffle_epi8)
#define blend OP(blendv_epi8)
#define blend_by_sign blend
#define zero_bytes(v) OP(cmpeq_epi8)(v, BITS(setzero)())
#define top_bits(v) (uint32_t) OP(movemask_epi8)(v)

#elif defined(__aarch64__)
#include <arm_neon.h>
typedef uint8x16_t vector, of8;
typedef uint16x8_t of16;
typedef uint32x4_t of32;
typedef uint64x2_t of64;
#define load(p) vld1q_u8((const uint8_t *)(p))
#define store(p, v) vst1q_u8((uint8_t *)(p), v)
#define stream store /* Arm's cores bypass the caches by themselves when whole lines are written. */
#define stream_word(p, value) (*(u64 *)(p) = (value))
#define end_streaming()
#define STREAMS 0
#define zip_low(bits, a, b) (vector) vzip1q_u##bits((of##bits)(a), (of##bits)(b))
#define zip_high(bits, a, b) (vector) vzip2q_u##bits((of##bits)(a), (of##bits)(b))
#define shuffle_lanes vqtbl1q_u8
#define blend(a, b, mask) vbslq_u8(mask, b, a)
#define blend_by_sign(a, b, v) blend(a, b, vcltzq_s8((int8x16_t)(v)))
#define zero_bytes vceqzq_u8
#define bit_of_each(v) vandq_u8(v, (vector)vdupq_n_u64(0x8040201008040201))
#define top_bits(v) (vaddv_u8(vget_low_u8(bit_of_each(v))) | vaddv_u8(vget_high_u8(bit_of_each(v))) << 8)
#endif

#ifndef load_lane /* Where a vector has only one lane, an operation on a lane works on the whole vector. */
#define load_lane load
#define load_lanes(p, q) load(p)
#define load_in_each_lane load
#define store_lane(p, v, n) store(p, v)
#define join_lanes(a, m, b, n) ((void)(n), a)
#endif

#if defined(__AVX512VBMI__)
typedef __m512i windows;
#define WINDOW 64
#define load_picks(p) _mm512_loadu_si512((const void *)(p))
#define load_windows(p, q) load_picks(p)
#define pick_first(bytes, picks) _mm512_permutexvar_epi8(picks, bytes)
#define pick_more(kept, bytes, picks) _mm512_mask_permutexvar_epi8(kept, ~_mm512_movepi8_mask(picks), picks, bytes)
#define store_windows(p, v) _mm512_storeu_si512((void *)(p), v)
#define store_window(p, v, n, size) _mm512_mask_storeu_epi8((void *)(p), _bzhi_u64(-1, size), v)
#define move_widest(p, q) store_windows(p, load_picks(q))
#define stream_widest(p, q) _mm512_stream_si512((void *)(p), load_picks(q))
#else
typedef vector windows;
#define WINDOW 16
#define load_picks load_in_each_lane
#define load_windows load_lanes
#define pick_first shuffle_lanes
#define pick_more(kept, bytes, picks) ((kept) | shuffle_lanes(bytes, picks))
#define store_windows store
#define store_window(p, v, n, size) store_lane(p, v, n)
#define move_widest(p, q) store(p, load(q))
#define stream_widest(p, q) stream(p, load(q))
#endif

#if defined(__AVX2__) && WINDOW == 16 /* AVX2 can also pick across both lanes of a vector, at a higher cost. */
#define load_whole load
#define pick_words OP(permutevar8x32_epi32)
#define pick_more_words(kept, words, picks) blend(pick_words(words, picks), kept, picks)
#define swap_windows(v) OP(permute2x128_si256)(v, v, 1)
#else
#define load_whole load_picks
#define pick_words pick_first
#define pick_more_words pick_more
#define swap_windows(v) (v)
#endif

typedef uint8_t bytewise __attribute__((vector_size(sizeof(vector))));
#define common_bits(a, b) ((a) & (b))
#define low_nibbles(v) (vector)((bytewise)(v) & 15)
#define doubled_bytes(v) (vector)((bytewise)(v) + (bytewise)(v))
#define VECTOR ((ptrdiff_t)sizeof(vector))
#define WIDEST ((ptrdiff_t)sizeof(windows))
#define by_width(op, w, a, b) ((w) == 1 ? op(8, a, b) : (w) == 2 ? op(16, a, b) : (w) == 4 ? op(32, a, b) : op(64, a, b))
#define zip_first(width, a, b) by_width(zip_low, width, a, b)
#define zip_second(width, a, b) by_width(zip_high, width, a, b)
