#include "kernels/elementary/elementary.h"

#include "core/kernel_table.h"

SB_KERNEL_TABLE(sb_elementary_kernel, sb_elementary_kernels);

const sb_elementary_kernel *sb_find_elementary(sb_isa isa, sb_work work) {
    return sb_elementary_kernels[isa][work];
}

typedef union working_value {
    float f32;
    double f64;
} working_value;

static working_value value_of(sb_number x) {
    return x.work == SB_WORK_F32 ? (working_value){.f32 = (float)x.real}
                                 : (working_value){.f64 = x.real};
}

static sb_number number_of(sb_work work, working_value value) {
    return sb_number_of(work, work == SB_WORK_F32 ? value.f32 : value.f64);
}

sb_number sb_number_function(sb_function function, sb_number x) {
    working_value value = value_of(x);
    sb_find_elementary(SB_ISA_SCALAR, x.work)->apply[function](&value, &value, 1);
    return number_of(x.work, value);
}

sb_number sb_number_pow(sb_number x, sb_number y) {
    working_value value = value_of(x), power = value_of(y);
    sb_find_elementary(SB_ISA_SCALAR, x.work)->pow(&value, &value, &power, 1);
    return number_of(x.work, value);
}
