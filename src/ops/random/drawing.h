/* The drawings and their scalars, for the host and for the GPU kernels. */
#ifndef SB_OPS_RANDOM_DRAWING_H
#define SB_OPS_RANDOM_DRAWING_H

/* Also the third word of the counter, so that one seed gives each operator numbers of its own. */
typedef enum sb_drawing { SB_UNIFORM, SB_NORMAL, SB_SAMPLE } sb_drawing;

enum { SB_FILL_FIRST, SB_FILL_SECOND, SB_FILL_SEED, SB_FILL_OFFSET };
enum { SB_SAMPLE_TEMPERATURE, SB_SAMPLE_TOP_K, SB_SAMPLE_TOP_P, SB_SAMPLE_SEED };
enum { SB_SAMPLE_OUT, SB_SAMPLE_LOGITS, SB_SAMPLE_SEEDS, SB_SAMPLE_COUNTERS };

/* A token's weight has 40 bits after the point, so this many add up within an i64. */
#define SB_WEIGHT_SCALE 0x1p40
enum { SB_MAX_TOKENS = 1 << 22 };

#endif
