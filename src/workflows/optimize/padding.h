/* Checks a model that is right only at the real tokens of a padded batch. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_PADDING_H
#define OSC_WORKFLOWS_OPTIMIZE_PADDING_H

#include "model/inputs/sample.h"

/* A copy of the sample whose rows end in padding of different lengths. False if it has no such
 * mask, or is too short. */
bool osc_sample_with_padding(osc_arena *arena, const osc_sample *sample, const char *name,
                             osc_sample *out);

/* Whether the mask of this name among these inputs hides any token. */
bool osc_feeds_have_padding(osc_arena *arena, const osc_feeds *feeds, const char *name);

/* `got`, but with the elements of `expected` at the padded tokens, if it has an item for each
 * token. */
osc_feed osc_output_ignoring_padding(osc_arena *arena, const osc_sample *sample, const char *name,
                                     const osc_feed *expected, osc_feed got);

#endif
