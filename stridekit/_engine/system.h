/* Atomics and the CPU's features. */
#define atomic_get(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define atomic_set(p, value) __atomic_store_n(p, value, __ATOMIC_SEQ_CST)
#define atomic_add(p, value) __atomic_fetch_add(p, value, __ATOMIC_SEQ_CST)
#define atomic_swap(p, value) __atomic_exchange_n(p, value, __ATOMIC_SEQ_CST)

#if defined(__x86_64__)
#define relax __builtin_ia32_pause
#define has(feature) __builtin_cpu_supports(feature)
#define has_avx2() (has("avx2") && has("bmi2") && has("fma"))
#define has_avx512() (has_avx2() && has("avx512bw") && has("avx512dq") && has("avx512vl") && has("avx512vbmi"))
#define IS_ARM 0
#else
#define relax() __asm__ volatile("yield")
#define has_avx2() 0
#define has_avx512() 0
#define IS_ARM 1
#endif

#include <sys/mman.h>
#ifndef MADV_HUGEPAGE
#define MADV_HUGEPAGE MADV_NORMAL
#endif
