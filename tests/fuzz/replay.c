/* usage: FUZZ_READER=NAME fuzz FILE...
 * Gives the fuzz target each file whole, and cut short at some points. Prints how many it read. */
#include "readers.h"

#include "io/file.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    enum { CUTS = 40 };
    for (int i = 1; i < argc; i++) {
        osc_str bytes;
        osc_error err;
        if (osc_file_map(argv[i], SIZE_MAX, &bytes, &err) != OSC_OK)
            return 1;
        for (size_t cut = 0; cut <= CUTS; cut++)
            LLVMFuzzerTestOneInput((const uint8_t *)bytes.at, bytes.len * cut / CUTS);
        osc_file_unmap(bytes);
    }
    printf("%d\n", argc - 1);
    return 0;
}
