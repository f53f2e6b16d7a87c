/* ORT's GroupQueryAttention, as genai's models have it, becomes our operator of the same meaning.
 */
#ifndef OSC_REWRITE_ATTENTION_GROUP_QUERY_H
#define OSC_REWRITE_ATTENTION_GROUP_QUERY_H

#include "rewrite/match/rewrite.h"

/* Replaces the node, or declines. */
void osc_replace_group_query_attention(osc_rewrite_context *c, const osc_node *node);

#endif
