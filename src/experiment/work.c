/* What `compare`, `tune` and `optimize` share in reading their prompt flags. */
#include "experiment/work.h"

#include "model/inputs/folder.h"

osc_status osc_check_one_generation(const osc_generation_request *generation, osc_error *err)
{
    if (generation->prompt_tokens.len > 1 || generation->new_tokens.len > 1 ||
        generation->batches.len > 1)
        return OSC_FAIL(err, OSC_USAGE,
                        "this command takes one value each for --prompt-tokens, --new-tokens and "
                        "--batch; only generate takes lists");
    return OSC_OK;
}

osc_status osc_calls_for_generation(osc_arena *arena, const osc_generation_request *generation,
                                    const char *model_path, bool *generates, osc_error *err)
{
    osc_model_folder folder = {0};
    if (osc_names_model_folder(model_path))
        OSC_TRY(osc_model_folder_read(arena, model_path, &folder, err));
    bool has_sizes =
        generation->prompt_tokens.len || generation->new_tokens.len || generation->batches.len;
    bool has_prompt = generation->prompt || generation->prompt_ids.len || generation->images.len ||
                      generation->audios.len;
    *generates |= folder.generates || has_sizes || has_prompt || generation->beams;
    return OSC_OK;
}

void osc_default_size(osc_arena *arena, osc_ints *list, int64_t value)
{
    if (!list->len && value)
        OSC_PUSH(arena, *list, value);
}

osc_status osc_choose_generation(osc_arena *arena, const osc_generation_request *request,
                                 const char *model_path, int64_t usual_tokens,
                                 const osc_generation_request **out, osc_error *err)
{
    bool generates = false;
    OSC_TRY(osc_check_one_generation(request, err));
    OSC_TRY(osc_calls_for_generation(arena, request, model_path, &generates, err));
    osc_generation_request *copy = generates ? osc_arena_copy(arena, request, sizeof *copy) : NULL;
    if (copy)
        osc_default_size(arena, &copy->new_tokens, usual_tokens);
    *out = copy;
    return osc_arena_status(arena, err);
}

osc_status osc_check_goal(osc_goal goal, const osc_generation_request *generation, osc_error *err)
{
    if (generation && goal == OSC_GOAL_THROUGHPUT)
        return OSC_FAIL(err, OSC_USAGE,
                        "--goal throughput times several callers, and generations are timed one at "
                        "a time; leave it out and raise --batch, or name one .onnx file");
    return OSC_OK;
}
