/* The members of sb_driver that every GPU has from the kernels in guard.cl. */
#ifndef SB_GPU_KERNELS_GUARD_H
#define SB_GPU_KERNELS_GUARD_H

#include "core/driver.h"

sb_status sb_gpu_plan_index_check(const sb_problem *problem, sb_planner *planner);
sb_status sb_gpu_copy_unless_stopped(sb_queue *queue, void *to, const void *from, size_t bytes);

#endif
