/* Atomics and the CPU's features. */
#pragma once
#define atomic_get(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define atomic_set(p, value) __atomic_store_n(p, value, __ATOMIC_SEQ_CST)
#define atomic_add(p, value) __atomic_fetch_add(p, value, __ATOMIC_SEQ_CST)
#define atomic_or(p, bits) __atomic_fetch_or(p, bits, __ATOMIC_SEQ_CST)
#define atomic_swap(p, value) __atomic_exchange_n(p, value, __ATOMIC_SEQ_CST)

#if defined(__x86_64__)
#define relax __builtin_ia32_pause
#define cpuid(leaf, r) __asm__("cpuid" : "=a"((r)[0]), "=b"((r)[1]), "=c"((r)[2]), "=d"((r)[3]) : "a"(leaf), "c"(0))
#define saved_registers() ({ unsigned low; __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx"); low; })
#define IS_ARM 0
#else
#define relax() __asm__ volatile("yield")
#define cpuid(leaf, r)
#define saved_registers() 0
#define IS_ARM 1
#endif
