/* The instructions that a program can learn of only from Linux. */
#include "os/cpu.h"

#include <sys/auxv.h>

unsigned osc_cpu_features_from_system(void)
{
#if defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? OSC_CPU_NEON_DOT : 0;
#else
    return 0;
#endif
}
