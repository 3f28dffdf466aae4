#include "ops/conv/depthwise.h"

bool sb_suits_depthwise(const sb_conv_call *call) {
    enum { ROWS_WORTH_A_TILE = 4 };
    return call->inputs == 1 && call->groups > 1 && call->outputs < ROWS_WORTH_A_TILE &&
           sb_planes_fit(&(sb_planes){.window = call->window, .pads = true});
}

int64_t sb_depthwise_init(sb_depthwise *plan, const sb_conv_call *call, int lanes, sb_work work,
                          int64_t weight_vectors) {
    *plan = (sb_depthwise){.planes = {.window = call->window, .pads = true, .lanes = lanes},
                           .weight_dtype = call->weight->dtype,
                           .bias_dtype = call->bias ? call->bias->dtype : SB_F32};
    for (int i = 0; i < SB_WINDOW_AXES; i++)
        plan->weight_strides[i] = sb_spatial_stride(call->weight, i);

    const int64_t taps = sb_window_taps(&call->window), place = sizeof(sb_place);
    int64_t bytes = 0;
    plan->scratch.weights = sb_reserve(&bytes, weight_vectors * lanes * sb_work_bytes(work));
    plan->scratch.weight_places = sb_reserve(&bytes, taps * place);
    plan->scratch.taps = sb_reserve(&bytes, taps * place);
    plan->scratch.corners = sb_reserve(&bytes, SB_BOX_POSITIONS * place);
    return bytes;
}
