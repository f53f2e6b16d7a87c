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
    return BIT_IF("avx2", OSC_CPU_AVX2) | BIT_IF("fma", OSC_CPU_FMA) | BIT_IF("avx", f16c) |
           BIT_IF("avx512f", OSC_CPU_AVX512F) | BIT_IF("avx512bw", OSC_CPU_AVX512BW) |
           BIT_IF("avx512dq", OSC_CPU_AVX512DQ) | BIT_IF("avx512vl", OSC_CPU_AVX512VL);
}
#elif defined(__aarch64__)
unsigned osc_cpu_features(void)
{
    return OSC_CPU_NEON;
}
#else
unsigned osc_cpu_features(void)
{
    return 0;
}
#endif
