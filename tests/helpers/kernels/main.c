/* Checks each row of the table of kernels that this processor can run, with every tensor at the
 * edge of its memory. Prints the instruction sets that passed. Given the name of a row, it checks
 * only the integer kernels of that, whatever the row needs. */
#include "check.h"
#include "os/cpu.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    for (size_t i = 0; i < OSC_KERNEL_SETS; i++) {
        const osc_kernels *kernels = &osc_kernel_table[i];
        if (argc > 1 && strcmp(argv[1], kernels->name) == 0) {
            check_quantized(kernels);
            puts(kernels->name);
        }
        if (argc > 1 || !osc_kernels_can_run(kernels, osc_cpu_features()))
            continue;
        /* A row that adds a dot product shares the other kernels with the one before it. */
        if (!i || kernels->linear != kernels[-1].linear) {
            check_gated(kernels);
            check_deformable(kernels);
            check_linear(kernels);
            check_elementwise(kernels);
            check_convolution(kernels);
            check_attention(kernels);
        }
        check_quantized(kernels);
        puts(kernels->name);
    }
    return 0;
}
