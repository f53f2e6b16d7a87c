/* The range of shapes for which TensorRT is to build one engine, and not one for each new shape. */
#ifndef OSC_DIAGNOSE_SHAPE_PROFILE_H
#define OSC_DIAGNOSE_SHAPE_PROFILE_H

#include "model/inputs/request_mix.h"

/* The provider's three options as KEY=VALUE, which cover the requests of `mix` and are tuned to the
 * `typical` one. None if `mix` is NULL or has one shape, or if `ep_options` give a range already.
 */
osc_texts osc_shape_profile_options(osc_arena *arena, const osc_feeds *typical,
                                    const osc_request_mix *mix, const osc_texts *ep_options);

#endif
