/* Whole jobs, for the fault test and the soak. Each frees all that it made, even after a failure,
 * and leaves a digest of its results, which is the same under any settings. */
#ifndef SB_TESTS_HARDENING_SCENES_H
#define SB_TESTS_HARDENING_SCENES_H

#include "base/base.h"

typedef struct scene {
    const char *name;
    sb_status (*play)(char digest[33]);
} scene;

enum { SCENE_PLANS, SCENE_STREAMS, SCENE_GRAPHS, SCENE_COUNT };
extern const scene scenes[SCENE_COUNT];

#endif
