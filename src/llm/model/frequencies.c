/* Rope's frequencies, in the f32 steps that transformers takes. There, a number over a tensor is
 * the tensor's reciprocal times that number. */
#include "llm/model/config.h"

#include <fenv.h>
#include <math.h>

static float scale_as_llama3(const llm_rope *rope, float frequency) {
    const float factor = (float)rope->factor, wavelength = 1 / frequency * (float)(2 * M_PI);
    if (wavelength > (float)(rope->original_context / rope->low_factor))
        return frequency / factor;
    if (wavelength < (float)(rope->original_context / rope->high_factor))
        return frequency;
    const float smooth =
        (1 / wavelength * (float)rope->original_context - (float)rope->low_factor) /
        (float)(rope->high_factor - rope->low_factor);
    return (1 - smooth) * frequency / factor + smooth * frequency;
}

static __attribute__((noinline)) sb_status compute(const llm_config *config, float *frequencies) {
    const llm_rope *rope = &config->rope;
    const int64_t pairs = config->head_width / 2;
    float theta = (float)rope->theta;
    for (int64_t i = 0; i < pairs; i++)
        frequencies[i] = (float)(2 * i) / (float)config->head_width;
    sb_tensor base, powers;
    sb_options on_cpu = SB_OPTIONS_INIT;
    on_cpu.device = SB_CPU;
    IO_TRY(sb_tensor_init(&base, &theta, SB_F32, 0, NULL));
    IO_TRY(sb_tensor_init(&powers, frequencies, SB_F32, 1, &pairs));
    IO_TRY(
        sb_call("pow", (const sb_tensor *[]){&base, &powers, &powers}, 3, NULL, 0, &on_cpu, NULL));
    for (int64_t i = 0; i < pairs; i++) {
        const float plain = 1 / frequencies[i];
        frequencies[i] = rope->scaling == LLM_ROPE_LLAMA3   ? scale_as_llama3(rope, plain)
                         : rope->scaling == LLM_ROPE_LINEAR ? plain / (float)rope->factor
                                                            : plain;
    }
    return SB_OK;
}

sb_status llm_rope_frequencies(const llm_config *config, float *frequencies) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    const sb_status status = compute(config, frequencies);
    fesetenv(&callers);
    return status;
}
