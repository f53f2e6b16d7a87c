/* Checks each row of the table of kernels that this processor can run, with every tensor at the
 * edge of its memory. Prints the instruction sets that passed. */
#include "check.h"
#include "os/cpu.h"

#include <stdio.h>

int main(void)
{
    for (size_t i = 0; i < OSC_KERNEL_SETS; i++) {
        const osc_kernels *kernels = &osc_kernel_table[i];
        if (!osc_kernels_can_run(kernels, osc_cpu_features()))
            continue;
        check_gated(kernels);
        check_deformable(kernels);
        check_linear(kernels);
        check_elementwise(kernels);
        check_convolution(kernels);
        check_attention(kernels);
        puts(kernels->name);
    }
    return 0;
}
