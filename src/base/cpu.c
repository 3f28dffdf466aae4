#include "base/cpu.h"

#include "base/cores.h"

#include <pthread.h>
#include <unistd.h>

static sb_cpu cpu;

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(unsigned word, unsigned bits) { return (word & bits) == bits; }

static sb_family detect_family(void) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (__get_cpuid(0, &a, &b, &c, &d) && b == signature_INTEL_ebx)
        return SB_FAMILY_INTEL;
    const unsigned family = __get_cpuid(1, &a, &b, &c, &d) ? (a >> 8 & 0xf) + (a >> 20 & 0xff) : 0;
    return family >= 0x1a ? SB_FAMILY_ZEN5 : SB_FAMILY_GENERIC;
}

static void detect_instruction_sets(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };
    unsigned a = 0, b = 0, c = 0, d = 0, saved, saved_high;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return;
    __asm__("xgetbv" : "=a"(saved), "=d"(saved_high) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return;
    cpu.isa[SB_ISA_AVX2] = true;
    cpu.isa[SB_ISA_AVX512] = has_all(saved, SAVES_ZMM) &&
                             has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
    cpu.pair_dot = cpu.isa[SB_ISA_AVX512] && a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) &&
                   (a & bit_AVX512BF16);
#ifdef SB_EMULATE_AVX512
    cpu.isa[SB_ISA_AVX512] = cpu.pair_dot = true;
#endif
}
#else
static sb_family detect_family(void) { return SB_FAMILY_GENERIC; }

static void detect_instruction_sets(void) {
#ifdef __aarch64__
    cpu.isa[SB_ISA_NEON] = true;
#endif
}
#endif

static void detect(void) {
    cpu.isa[SB_ISA_SCALAR] = true;
    detect_instruction_sets();
    cpu.cores = (int)sb_min(sb_max(sb_usable_cores(), 1), SB_MAX_THREADS);
    cpu.tuning = sb_tunings[detect_family()];
#ifdef _SC_LEVEL2_CACHE_SIZE
    const int64_t level2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (level2_bytes > 0)
        cpu.tuning.level2_bytes = sb_min(sb_max(level2_bytes, 256 << 10), 2 << 20);
#endif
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
