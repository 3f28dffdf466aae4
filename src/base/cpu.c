#include "base/cpu.h"

#include "base/cores.h"

#include <pthread.h>
#include <unistd.h>

static sb_cpu cpu;

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(unsigned word, unsigned bits) { return (word & bits) == bits; }

static void detect_instruction_sets(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };
    unsigned a = 0, b = 0, c = 0, d = 0, saved, saved_high;
    cpu.intel = __get_cpuid(0, &a, &b, &c, &d) && b == signature_INTEL_ebx;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return;
    const unsigned family = (a >> 8 & 0xf) + (a >> 20 & 0xff);
    cpu.zen5 = !cpu.intel && family >= 0x1a;
    __asm__("xgetbv" : "=a"(saved), "=d"(saved_high) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return;
    cpu.isa[SB_ISA_AVX2] = true;
    cpu.isa[SB_ISA_AVX512] = has_all(saved, SAVES_ZMM) &&
                             has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
    /* Intel's vdpbf16ps does half the work of its fmas in the same time. */
    cpu.pair_dot = cpu.isa[SB_ISA_AVX512] && !cpu.intel && a >= 1 &&
                   __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVX512BF16);
#ifdef SB_EMULATE_AVX512
    cpu.isa[SB_ISA_AVX512] = cpu.pair_dot = true;
#endif
}
#elif defined(__aarch64__)
static void detect_instruction_sets(void) { cpu.isa[SB_ISA_NEON] = true; }
#else
static void detect_instruction_sets(void) {}
#endif

static void detect(void) {
    cpu.isa[SB_ISA_SCALAR] = true;
    detect_instruction_sets();
    cpu.cores = (int)sb_min(sb_max(sb_usable_cores(), 1), SB_MAX_THREADS);
#ifdef _SC_LEVEL2_CACHE_SIZE
    cpu.level2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    if (cpu.level2_bytes <= 0)
        cpu.level2_bytes = 512 << 10;
    cpu.level2_bytes = sb_min(sb_max(cpu.level2_bytes, 256 << 10), 2 << 20);
}

const sb_cpu *sb_this_cpu(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
    return &cpu;
}

const char *sb_isa_name(sb_isa isa) {
    static const char *const names[SB_ISA_COUNT] = {"scalar", "avx2", "avx512", "neon"};
    return (unsigned)isa < SB_ISA_COUNT ? names[isa] : NULL;
}

int sb_isa_available(sb_isa isa) { return (unsigned)isa < SB_ISA_COUNT && sb_this_cpu()->isa[isa]; }
