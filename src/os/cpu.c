/* Asks the processor. The compiler's own test also covers the system's support for the registers.
 */
#include "os/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>

#define BIT_IF(name, bit) (__builtin_cpu_supports(name) ? (unsigned)(bit) : 0U)

unsigned osc_cpu_features(void)
{
    unsigned a, b, c, d;
    unsigned f16c = __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C ? OSC_CPU_F16C : 0;
    /* Older compilers have no name for this one. */
    enum { AVX_VNNI_BIT = 1 << 4 };
    unsigned vnni =
        __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & AVX_VNNI_BIT ? OSC_CPU_AVX_VNNI : 0;
    return BIT_IF("avx2", OSC_CPU_AVX2) | BIT_IF("fma", OSC_CPU_FMA) | BIT_IF("avx", f16c) |
           BIT_IF("avx512f", OSC_CPU_AVX512F) | BIT_IF("avx512bw", OSC_CPU_AVX512BW) |
           BIT_IF("avx512dq", OSC_CPU_AVX512DQ) | BIT_IF("avx512vl", OSC_CPU_AVX512VL) |
           BIT_IF("avx", vnni) | BIT_IF("avx512vnni", OSC_CPU_AVX512_VNNI);
}

osc_float_mode osc_float_mode_get(void)
{
    return __builtin_ia32_stmxcsr();
}

void osc_float_mode_set(osc_float_mode mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

osc_float_mode osc_float_mode_flushing(osc_float_mode mode)
{
    enum { DENORMALS_ARE_ZERO = 1 << 6, FLUSH_TO_ZERO = 1 << 15 };
    return mode | DENORMALS_ARE_ZERO | FLUSH_TO_ZERO;
}
#elif defined(__aarch64__)
unsigned osc_cpu_features(void)
{
    return OSC_CPU_NEON | osc_cpu_features_from_system();
}

osc_float_mode osc_float_mode_get(void)
{
    osc_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void osc_float_mode_set(osc_float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

osc_float_mode osc_float_mode_flushing(osc_float_mode mode)
{
    enum { FLUSH_TO_ZERO = 1 << 24 };
    return mode | FLUSH_TO_ZERO;
}
#else
unsigned osc_cpu_features(void)
{
    return 0;
}

osc_float_mode osc_float_mode_get(void)
{
    return 0;
}

void osc_float_mode_set(osc_float_mode mode)
{
    (void)mode;
}

osc_float_mode osc_float_mode_flushing(osc_float_mode mode)
{
    return mode;
}
#endif
