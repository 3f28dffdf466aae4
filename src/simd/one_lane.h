/* Masks and choices where a vector is one number: in scalar C, and on a GPU. */
#ifndef SB_SIMD_ONE_LANE_H
#define SB_SIMD_ONE_LANE_H

typedef bool lane_mask;
#define LANE(x, lane) (x)

SB_INLINE lane_mask is_equal(vec a, vec b) { return a == b; }
SB_INLINE lane_mask is_less(vec a, vec b) { return a < b; }
SB_INLINE lane_mask is_less_equal(vec a, vec b) { return a <= b; }
SB_INLINE bool any_lane(lane_mask mask) { return mask; }
SB_INLINE vec vec_select(lane_mask mask, vec a, vec b) { return mask ? a : b; }
SB_INLINE vec vec_at_least(vec x, vec limit) { return x < limit ? limit : x; }
SB_INLINE vec vec_at_most(vec x, vec limit) { return limit < x ? limit : x; }

#endif
