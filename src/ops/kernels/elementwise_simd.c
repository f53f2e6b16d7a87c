/* Runs a program block by block. An input is read where it lies if a block takes one run of it, and
 * is otherwise spread out in its slot first. */
#include "ops/kernels/apply.h"
#include "ops/kernels/elementwise.h"

osc_run_program_kernel OSC_KERNEL(run_program);
osc_add_row_kernel OSC_KERNEL(add_row);

enum { BLOCK = OSC_PROGRAM_BLOCK, LINE = 16 };

/* The output's element at hand, on the axes of one input. */
typedef struct {
    size_t index[OSC_MOST_PROGRAM_AXES];
    size_t offset; /* in the input */

    /* Unless `held_count` is 0, the slot holds so many elements that repeat the run at this offset.
     */
    size_t held_offset, held_count;
} cursor;

INLINE void advance(const osc_program_input *input, cursor *c, size_t count)
{
    for (size_t axis = 0; count && axis < input->rank; axis++) {
        size_t size = input->sizes[axis], index = c->index[axis] + count;
        count = index < size ? 0 : index - size < size ? 1 : index / larger(size, 1);
        index -= count * size;
        c->offset += (index - c->index[axis]) * input->steps[axis];
        c->index[axis] = index;
    }
}

/* A slot may be written a vector past the run, since the next run overwrites that. */
INLINE void spread_run(const float *from, bool repeats, size_t count, float *to, size_t room)
{
    for (size_t i = 0; i < count; i += LANES) {
        vf x = repeats ? v_splat(*from) : v_load_some(from + i, smaller(count - i, LANES));
        v_store_some(to + i, smaller(room - i, LANES), x);
    }
}

static void spread(const osc_program_input *input, cursor *c, size_t count, float *slot)
{
    const size_t length = input->sizes[0];
    const bool repeats = !input->steps[0];
    for (size_t done = 0; done < count;) {
        size_t first = smaller(length - c->index[0], count - done), runs = 1;
        if (first == length)
            runs = smaller(input->sizes[1] - c->index[1], (count - done) / length);
        const float *from = input->data + c->offset;
        for (size_t run = 0; run < runs; run++, done += first)
            spread_run(from + run * input->steps[1], repeats, first, slot + done, BLOCK - done);
        advance(input, c, runs * first);
    }
}

static osc_operand take_block(const osc_program_input *input, cursor *c, size_t count, float *slot)
{
    const float *from = input->data + c->offset;
    if (c->index[0] + count <= input->sizes[0]) {
        advance(input, c, count);
        if (input->steps[0])
            return (osc_operand){from, LANES};
        v_store(false, slot, 0, v_splat(*from));
        c->held_count = 0;
        return (osc_operand){slot, 0};
    }
    bool repeats_one_run = !c->index[0] && !input->steps[1] &&
                           count <= (input->sizes[1] - c->index[1]) * input->sizes[0];
    if (repeats_one_run && c->held_offset == c->offset && count <= c->held_count) {
        advance(input, c, count);
    } else {
        c->held_offset = c->offset;
        c->held_count = repeats_one_run ? count : 0;
        spread(input, c, count, slot);
    }
    return (osc_operand){slot, LANES};
}

/* A block ends with a row, which is the shortest run that an input has. Most inputs then need no
 * spreading, or can use that of the block before. */
static size_t end_of_block(size_t first, size_t row)
{
    size_t rest = row - first % row;
    return first + (rest >= BLOCK ? BLOCK : rest + (BLOCK - rest) / row * row);
}

/* Each step asks for its share of the next block, so that reading overlaps the arithmetic. */
static void look_ahead(const osc_program_job *job, size_t next, size_t step)
{
    size_t lines = BLOCK / LINE, steps = job->program->step_count;
    size_t first = next + step * lines / steps * LINE,
           end = next + (step + 1) * lines / steps * LINE;
    for (size_t i = 0; i < job->program->input_count; i++)
        for (size_t at = first; job->inputs[i].rank == 1 && job->inputs[i].steps[0] && at < end;
             at += LINE)
            prefetch_at(job->inputs[i].data, at * sizeof(float));
    for (size_t at = first; at < end; at += LINE)
        prefetch_at(job->out, at * sizeof(float));
}

void OSC_KERNEL(run_program)(const osc_program_job *job, size_t begin, size_t end, float *scratch)
{
    const osc_program *program = job->program;
    osc_operand values[OSC_MOST_PROGRAM_INPUTS + OSC_MOST_PROGRAM_STEPS];
    cursor cursors[OSC_MOST_PROGRAM_INPUTS];
    size_t row = SIZE_MAX;
    for (size_t i = 0; i < program->input_count; i++) {
        cursors[i] = (cursor){0};
        advance(&job->inputs[i], &cursors[i], begin);
        row = smaller(row, job->inputs[i].sizes[0]);
    }
    for (size_t first = begin, count; first < end; first += count) {
        count = smaller(end_of_block(first, row), end) - first;
        for (size_t i = 0; i < program->input_count; i++)
            values[i] = take_block(&job->inputs[i], &cursors[i], count, scratch + i * BLOCK);
        if (!program->step_count)
            OSC_KERNEL(apply)(OSC_FUNCTION_Identity, values, job->out + first, count);
        for (size_t s = 0; s < program->step_count; s++) {
            const osc_program_step *step = &program->steps[s];
            float *out =
                s + 1 == program->step_count ? job->out + first : scratch + step->slot * BLOCK;
            osc_operand operands[OSC_MOST_OPERANDS];
            UNROLLED (i, OSC_MOST_OPERANDS)
                operands[i] = values[step->operands[i]];
            if (program->step_count > 1)
                look_ahead(job, first + count, s);
            OSC_KERNEL(apply)(step->function, operands, out, count);
            values[program->input_count + s] = (osc_operand){out, LANES};
        }
    }
}

void OSC_KERNEL(add_row)(const float *row, size_t count, float *sums)
{
    for (size_t i = 0; i < count; i += LANES) {
        size_t some = smaller(count - i, LANES);
        v_store_some(sums + i, some, v_load_some(sums + i, some) + v_load_some(row + i, some));
    }
}
