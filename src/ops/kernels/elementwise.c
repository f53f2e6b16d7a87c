/* Prepares a program and its inputs, which needs no version for each instruction set. */
#include "ops/kernels/elementwise.h"

#include <stdlib.h>
#include <string.h>

#define TRAITS(name, operands, needs_subnormals) {#name, operands, needs_subnormals},
const osc_step_function_traits osc_step_functions[OSC_FUNCTION_COUNT] = {OSC_FUNCTIONS(TRAITS)};

osc_step_function osc_step_function_named(const char *name, size_t length)
{
    size_t i = 0;
    while (i < OSC_FUNCTION_COUNT && (strlen(osc_step_functions[i].name) != length ||
                                      memcmp(osc_step_functions[i].name, name, length) != 0))
        i++;
    return (osc_step_function)i;
}

static bool read_step(const char **text, size_t value_count, osc_program_step *step)
{
    const char *at = *text + strspn(*text, " ");
    size_t length = strcspn(at, " ;");
    if ((step->function = osc_step_function_named(at, length)) == OSC_FUNCTION_COUNT)
        return false;
    at += length;
    for (size_t i = 0; i < osc_step_functions[step->function].operands; i++) {
        char *end;
        unsigned long operand = strtoul(at, &end, 10);
        if (end == at || operand >= value_count)
            return false;
        step->operands[i] = (uint8_t)operand;
        at = end;
    }
    *text = at + (*at == ';');
    return !*at || *at == ';';
}

static bool is_read_after(const osc_program *program, size_t value, size_t step)
{
    for (size_t s = step + 1; s < program->step_count; s++)
        for (size_t i = 0; i < osc_step_functions[program->steps[s].function].operands; i++)
            if (program->steps[s].operands[i] == value)
                return true;
    return false;
}

/* A result takes the slot of one that is no longer needed, which keeps the scratch memory small. */
static void assign_slots(osc_program *program)
{
    size_t holders[OSC_MOST_PROGRAM_STEPS], used = 0;
    for (size_t s = 0; s < program->step_count; s++) {
        size_t slot = 0;
        while (slot < used && is_read_after(program, holders[slot], s))
            slot++;
        used += slot == used;
        holders[slot] = program->input_count + s;
        program->steps[s].slot = (uint8_t)(program->input_count + slot);
    }
    program->slot_count = program->input_count + used;
}

bool osc_program_read(const char *text, size_t input_count, osc_program *out)
{
    *out = (osc_program){.input_count = input_count};
    if (!input_count || input_count > OSC_MOST_PROGRAM_INPUTS)
        return false;
    for (; *text; out->step_count++)
        if (out->step_count == OSC_MOST_PROGRAM_STEPS ||
            !read_step(&text, input_count + out->step_count, &out->steps[out->step_count]))
            return false;
    assign_slots(out);
    return true;
}

osc_program_input osc_program_input_of(const float *data, const int64_t *dims, size_t rank,
                                       const int64_t *out_dims, size_t out_rank)
{
    osc_program_input input = {.data = data};
    for (size_t back = 1, step = 1; back <= out_rank; back++) {
        size_t size = (size_t)out_dims[out_rank - back];
        bool repeats = back > rank || dims[rank - back] == 1;
        if (size == 1)
            continue;
        if (!input.rank || repeats != !input.steps[input.rank - 1]) {
            input.sizes[input.rank] = 1;
            input.steps[input.rank++] = repeats ? 0 : step;
        }
        input.sizes[input.rank - 1] *= size;
        step *= repeats ? 1 : size;
    }
    if (!input.rank)
        input.sizes[input.rank++] = 1;
    return input;
}
