/* Joins the kernels of each instruction set that was compiled, and says what each set needs. */
#include "ops/kernels/table.h"

#include "os/cpu.h"

#include <string.h>

#define ENTRY(name, isa) .name = osc_##name##_##isa,
#define ENTRIES(floats, integers) OSC_KERNELS(ENTRY, floats) OSC_INTEGER_KERNELS(ENTRY, integers)

#define DECLARE_INTEGERS(isa) OSC_INTEGER_KERNELS(OSC_KERNEL_DECLARE, isa)
#define DECLARE(isa) OSC_KERNELS(OSC_KERNEL_DECLARE, isa) DECLARE_INTEGERS(isa)

DECLARE(scalar)

#if defined(__x86_64__)
DECLARE(avx2)
DECLARE(avx512)
DECLARE_INTEGERS(avxvnni)
DECLARE_INTEGERS(avx512vnni)
/* An old compiler lacks the instruction. */
#if OSC_HAS_AVX_VNNI
#define AVX_VNNI_KERNELS avxvnni
#else
#define AVX_VNNI_KERNELS avx2
#endif
#define ON_X86(floats, integers) ENTRIES(floats, integers)
#else
#define ON_X86(floats, integers)
#endif

#if defined(__aarch64__)
DECLARE(neon)
DECLARE_INTEGERS(neondot)
#define ON_ARM(floats, integers) ENTRIES(floats, integers)
#else
#define ON_ARM(floats, integers)
#endif

/* These agree with the compiler's flags in cmake/ops.cmake. */
enum {
    AVX2 = OSC_CPU_AVX2 | OSC_CPU_FMA | OSC_CPU_F16C,
    AVX512 = AVX2 | OSC_CPU_AVX512F | OSC_CPU_AVX512BW | OSC_CPU_AVX512DQ | OSC_CPU_AVX512VL,
};

const osc_kernels osc_kernel_table[OSC_KERNEL_SETS] = {
    {.name = "scalar", .needs = 0, ENTRIES(scalar, scalar)},
    {.name = "neon", .needs = OSC_CPU_NEON, ON_ARM(neon, neon)},
    {.name = "neondot", .needs = OSC_CPU_NEON | OSC_CPU_NEON_DOT, ON_ARM(neon, neondot)},
    {.name = "avx2", .needs = AVX2, ON_X86(avx2, avx2)},
    {.name = "avxvnni", .needs = AVX2 | OSC_CPU_AVX_VNNI, ON_X86(avx2, AVX_VNNI_KERNELS)},
    {.name = "avx512", .needs = AVX512, ON_X86(avx512, avx512)},
    {.name = "avx512vnni", .needs = AVX512 | OSC_CPU_AVX512_VNNI, ON_X86(avx512, avx512vnni)},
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
