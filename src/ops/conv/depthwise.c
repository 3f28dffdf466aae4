#include "ops/conv/depthwise.h"

bool sb_suits_depthwise(const sb_conv_call *call) {
    enum { ROWS_WORTH_A_TILE = 4 };
    return call->inputs == 1 && call->groups > 1 && call->outputs < ROWS_WORTH_A_TILE &&
           sb_planes_fit(&(sb_planes){.window = call->window, .pads = true});
}

int64_t sb_channels_in_place(const sb_conv_call *call, const sb_tensor *out) {
    enum { LINE = 16 };
    const bool suits = call->outputs == 1 && call->x->strides[1] == 1 && out->strides[1] == 1 &&
                       call->x->dtype == out->dtype &&
                       sb_window_taps(&call->window) <= SB_IN_PLACE_TAPS;
    return suits ? sb_even_block(call->groups, SB_IN_PLACE_CHANNELS, LINE) : 0;
}

void sb_depthwise_plan(sb_depthwise *plan, const sb_conv_call *call, const sb_tensor *out,
                       int64_t weight_bytes, sb_planner *planner) {
    sb_planes *planes = &plan->planes;
    planes->window = call->window;
    planes->pads = true;
    plan->weight_dtype = call->weight->dtype;
    plan->bias_dtype = call->bias ? call->bias->dtype : SB_F32;
    plan->x_image_stride = call->x->strides[0];
    plan->out_image_stride = out->strides[0];
    plan->positions = out->shape[0];
    for (int i = 0; i < SB_WINDOW_AXES; i++) {
        plan->weight_strides[i] = sb_spatial_stride(call->weight, i);
        plan->positions *= call->window.axis[i].outputs;
    }

    const int64_t taps = sb_window_taps(&call->window), place = sizeof(sb_place);
    int64_t bytes = 0;
    plan->scratch.weights =
        sb_reserve(&bytes, weight_bytes * sb_max(plan->channels_in_place, planes->lanes));
    plan->scratch.weight_places = sb_reserve(&bytes, taps * place);
    plan->scratch.taps = sb_reserve(&bytes, taps * place);
    plan->scratch.corners = sb_reserve(&bytes, SB_BOX_POSITIONS * place);
    sb_plan_note(planner, plan->channels_in_place ? "depthwise, channels in place" : "depthwise");
    const sb_problem operands = {.input_count = 1, .operands = (const sb_tensor *[]){call->x, out}};
    sb_planes_plan(planes, &operands, bytes, planner);
    planner->flops *= 2;
}
