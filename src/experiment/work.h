/* Decides whether a command that races times generations, or single runs. */
#ifndef OSC_EXPERIMENT_WORK_H
#define OSC_EXPERIMENT_WORK_H

#include "experiment/race_result.h"
#include "experiment/request.h"

/* Fails if a flag lists several sizes, since a race times one generation. */
osc_status osc_check_one_generation(const osc_generation_request *generation, osc_error *err);

/* Sets `*generates` if the prompt flags or a language model's folder call for generations, and
 * otherwise leaves it. Fails for a broken folder. */
osc_status osc_calls_for_generation(osc_arena *arena, const osc_generation_request *generation,
                                    const char *model_path, bool *generates, osc_error *err);

/* All of this for one model. `*out` is the request with `usual_tokens` as its default number of new
 * tokens, or NULL if single runs are to be timed. */
osc_status osc_choose_generation(osc_arena *arena, const osc_generation_request *request,
                                 const char *model_path, int64_t usual_tokens,
                                 const osc_generation_request **out, osc_error *err);

/* Fails if the goal cannot be had of generations. `generation` is NULL for single runs. */
osc_status osc_check_goal(osc_goal goal, const osc_generation_request *generation, osc_error *err);

/* Gives a list of sizes that the user left empty its one value, unless that is 0. */
void osc_default_size(osc_arena *arena, osc_ints *list, int64_t value);

/* The number of new tokens in a race of `compare` or `tune`. */
enum { OSC_RACED_TOKENS = 32 };

#endif
