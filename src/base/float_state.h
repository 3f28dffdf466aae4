/* Shields a computation from the thread's rounding mode, flush-to-zero and traps, and the thread
 * from the flags that the computation raises. Call the computation through a pointer or in another
 * file, so that the compiler cannot move arithmetic across the switch. */
#ifndef SB_BASE_FLOAT_STATE_H
#define SB_BASE_FLOAT_STATE_H

#if defined(__x86_64__)

typedef unsigned sb_float_state;

static inline sb_float_state sb_float_state_read(void) {
    sb_float_state state;
    __asm__ volatile("stmxcsr %0" : "=m"(state) : : "memory");
    return state;
}

static inline void sb_float_state_write(sb_float_state state) {
    __asm__ volatile("ldmxcsr %0" : : "m"(state) : "memory");
}

/* Writing the register is slow, so both directions skip it when they can. */
static inline sb_float_state sb_float_state_enter(void) {
    enum { DEFAULT_CONTROL = 0x1f80, FLAGS = 0x3f };
    const sb_float_state caller = sb_float_state_read();
    if ((caller & ~(unsigned)FLAGS) != DEFAULT_CONTROL)
        sb_float_state_write(DEFAULT_CONTROL);
    return caller;
}

static inline void sb_float_state_leave(sb_float_state caller) {
    if (sb_float_state_read() != caller)
        sb_float_state_write(caller);
}

#else
#include <fenv.h>

typedef fenv_t sb_float_state;

static inline sb_float_state sb_float_state_enter(void) {
    fenv_t caller;
    fegetenv(&caller);
    fesetenv(FE_DFL_ENV);
    return caller;
}

static inline void sb_float_state_leave(sb_float_state caller) { fesetenv(&caller); }

#endif
#endif
