/* Asks the processor what it can run. */
#include "ops/kernels/isa.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

const char *const osc_isa_names[OSC_ISA_COUNT] = {"scalar", "neon", "avx2", "avx512"};

static bool is_usable(osc_isa isa)
{
#if defined(__x86_64__)
    unsigned a, b, features, d;
    if (isa == OSC_ISA_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __get_cpuid(1, &a, &b, &features, &d) && features & bit_F16C;
    if (isa == OSC_ISA_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (isa == OSC_ISA_NEON)
        return true;
#endif
    return isa == OSC_ISA_SCALAR;
}

bool osc_isa_choose(const char *cap, osc_isa *out)
{
    int isa = OSC_ISA_COUNT - 1;
    while (cap && *cap && strcmp(cap, osc_isa_names[isa]) != 0)
        if (--isa < 0)
            return false;
    while (isa > OSC_ISA_SCALAR && !is_usable((osc_isa)isa))
        isa--;
    *out = (osc_isa)isa;
    return true;
}
