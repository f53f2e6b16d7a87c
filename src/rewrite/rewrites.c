/* The list of rewrites. Those that make constants or types plain come first, for the others' sake.
 */
#include "rewrite/rewrite.h"

extern const osc_rewrite osc_rewrite_listed_weights;
extern const osc_rewrite osc_rewrite_fp16_to_fp32;
extern const osc_rewrite osc_rewrite_constant_work;
extern const osc_rewrite osc_rewrite_decoder_attention;
extern const osc_rewrite osc_rewrite_kv_repeat;
extern const osc_rewrite osc_rewrite_deformable_attention;
extern const osc_rewrite osc_rewrite_gated_activation;
extern const osc_rewrite osc_rewrite_prelu;
extern const osc_rewrite osc_rewrite_nbits_accuracy;
extern const osc_rewrite osc_rewrite_last_token_logits;

const osc_rewrite *const osc_rewrites[] = {
    &osc_rewrite_listed_weights,    &osc_rewrite_fp16_to_fp32, &osc_rewrite_constant_work,
    &osc_rewrite_decoder_attention, &osc_rewrite_kv_repeat,    &osc_rewrite_deformable_attention,
    &osc_rewrite_gated_activation,  &osc_rewrite_prelu,        &osc_rewrite_nbits_accuracy,
    &osc_rewrite_last_token_logits,
};
const size_t osc_rewrite_count = OSC_COUNT_OF(osc_rewrites);
