/* Joins the kernels of each instruction set that was compiled, and says what each set needs. */
#include "ops/kernels/table.h"

#include "os/cpu.h"

#include <string.h>

#define ENTRY(name, isa) .name = osc_##name##_##isa,

OSC_KERNELS(OSC_KERNEL_DECLARE, scalar)

#if defined(__x86_64__)
OSC_KERNELS(OSC_KERNEL_DECLARE, avx2)
OSC_KERNELS(OSC_KERNEL_DECLARE, avx512)
#define ON_X86(isa) OSC_KERNELS(ENTRY, isa)
#else
#define ON_X86(isa)
#endif

#if defined(__aarch64__)
OSC_KERNELS(OSC_KERNEL_DECLARE, neon)
#define ON_ARM(isa) OSC_KERNELS(ENTRY, isa)
#else
#define ON_ARM(isa)
#endif

/* These agree with the compiler's flags in cmake/ops.cmake. */
enum {
    AVX2 = OSC_CPU_AVX2 | OSC_CPU_FMA | OSC_CPU_F16C,
    AVX512 = AVX2 | OSC_CPU_AVX512F | OSC_CPU_AVX512BW | OSC_CPU_AVX512DQ | OSC_CPU_AVX512VL,
};

const osc_kernels osc_kernel_table[OSC_KERNEL_SETS] = {
    {.name = "scalar", .needs = 0, OSC_KERNELS(ENTRY, scalar)},
    {.name = "neon", .needs = OSC_CPU_NEON, ON_ARM(neon)},
    {.name = "avx2", .needs = AVX2, ON_X86(avx2)},
    {.name = "avx512", .needs = AVX512, ON_X86(avx512)},
};

const osc_kernels *osc_kernels_choose(unsigned features, const char *cap)
{
    const osc_kernels *widest = NULL;
    for (size_t i = 0; i < OSC_KERNEL_SETS; i++) {
        if (osc_kernels_can_run(&osc_kernel_table[i], features))
            widest = &osc_kernel_table[i];
        if (cap && strcmp(cap, osc_kernel_table[i].name) == 0)
            return widest;
    }
    return cap && *cap ? NULL : widest;
}
