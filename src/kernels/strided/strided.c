#include "kernels/strided/strided.h"

#include "core/kernel_table.h"

SB_KERNEL_TABLE(sb_converter, sb_converters);
SB_KERNEL_TABLE(sb_mover, sb_movers);

const sb_converter *sb_find_converter(sb_isa isa, sb_work work) { return sb_converters[isa][work]; }

/* Any element travels in the lanes of the narrowest float that holds it, or else in f64's. */
const sb_mover *sb_find_mover(sb_isa isa, int element_bytes) {
    return sb_movers[isa][element_bytes >= 8 ? SB_WORK_F64 : SB_WORK_F32];
}
