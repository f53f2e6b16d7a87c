/* The instructions that this processor has, and that the operating system lets a program use. */
#ifndef OSC_OS_CPU_H
#define OSC_OS_CPU_H

/* Each is a bit of its own, and none implies another. */
enum {
    OSC_CPU_AVX2 = 1 << 0,
    OSC_CPU_FMA = 1 << 1,
    OSC_CPU_F16C = 1 << 2,
    OSC_CPU_AVX512F = 1 << 3,
    OSC_CPU_AVX512BW = 1 << 4,
    OSC_CPU_AVX512DQ = 1 << 5,
    OSC_CPU_AVX512VL = 1 << 6,
    OSC_CPU_NEON = 1 << 7,
};

unsigned osc_cpu_features(void);

#endif
