/* The part of CUDA C++ that the kernels use, for the host's compiler. The build puts this before
 * the first line of each kernel's source. */
#ifndef SB_SIMULATOR_BUILTINS_H
#define SB_SIMULATOR_BUILTINS_H

#include "../instructions.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <type_traits>
#include <utility>

/* The C library's headers also look at this, so it comes after them. */
#define __CUDACC__ 1

#define __host__
#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))

/* One block runs at a time. Only a cluster has more, and its shared memory is dynamic. */
#define __shared__ static __attribute__((section("static_shared")))

#define threadIdx sim::thread_index()
#define blockIdx sim::block_index()
#define blockDim sim::block_size()
#define gridDim sim::grid_size()

#define DEFINE_VECTORS(name, type)                                                                 \
    struct alignas(8) name##2 {                                                                    \
        type x, y;                                                                                 \
    };                                                                                             \
    struct alignas(16) name##4 {                                                                   \
        type x, y, z, w;                                                                           \
    };                                                                                             \
    inline name##2 make_##name##2(type x, type y) { return {x, y}; }                               \
    inline name##4 make_##name##4(type x, type y, type z, type w) { return {x, y, z, w}; }
DEFINE_VECTORS(int, int)
DEFINE_VECTORS(uint, unsigned)
DEFINE_VECTORS(float, float)

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __frcp_rn(float x) { return 1 / x; }
template <class T> inline T __ldg(const T *address) { return *address; }
inline void __threadfence() {}
inline void __threadfence_system() {}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    unsigned chosen = 0;
    for (int i = 0; i < 4; i++)
        chosen |= (((uint64_t)high << 32 | low) >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
    return chosen;
}

/* A GPU holds -0 to be below +0, which the C library need not. */
inline float ordered_max(float a, float b) {
    return a == b ? __uint_as_float(__float_as_uint(a) & __float_as_uint(b))
                  : (a > b || b != b ? a : b);
}
inline float ordered_min(float a, float b) { return -ordered_max(-a, -b); }
#define fmaxf ordered_max
#define fminf ordered_min

template <class A, class B, class T = decltype(+A() + +B())> inline T min(A a, B b) {
    if constexpr (std::is_same_v<T, float>)
        return fminf(a, b);
    else
        return (T)a < (T)b ? a : b;
}
template <class A, class B, class T = decltype(+A() + +B())> inline T max(A a, B b) {
    if constexpr (std::is_same_v<T, float>)
        return fmaxf(a, b);
    else
        return (T)a > (T)b ? a : b;
}

inline unsigned __vmins2(unsigned a, unsigned b) {
    return (uint16_t)min((int16_t)a, (int16_t)b) |
           (unsigned)min((int16_t)(a >> 16), (int16_t)(b >> 16)) << 16;
}

/* Threads take turns only at barriers, so a plain update is atomic. It must not count as a race. */
#define DEFINE_ATOMIC(name, updated, ...)                                                          \
    template <class T>                                                                             \
    __attribute__((no_sanitize_thread)) T name(T *address, __VA_ARGS__ std::decay_t<T> x) {        \
        sim::check_atomic(address, sizeof(T));                                                     \
        const T old = *address;                                                                    \
        *address = updated;                                                                        \
        return old;                                                                                \
    }
DEFINE_ATOMIC(atomicAdd, old + x, )
DEFINE_ATOMIC(atomicOr, old | x, )
DEFINE_ATOMIC(atomicMin, min(old, x), )
DEFINE_ATOMIC(atomicMax, max(old, x), )
DEFINE_ATOMIC(atomicExch, x, )
DEFINE_ATOMIC(atomicCAS, old == expected ? x : old, std::decay_t<T> expected, )

/* The linker defines these. A program with no static shared memory lacks the first two. */
extern "C" {
__attribute__((weak, visibility("hidden"))) extern char __start_static_shared[],
    __stop_static_shared[];
__attribute__((visibility("hidden"))) extern const char __ehdr_start[], _end[];
}

namespace sim {

template <class... Parameter, size_t... I>
void call(void (*kernel)(Parameter...), void *const *parameters, std::index_sequence<I...>) {
    kernel(*(std::remove_reference_t<Parameter> *)parameters[I]...);
}

template <auto KERNEL, class... Parameter>
constexpr Kernel describe(void (*)(Parameter...), int threads, int blocks_at_once) {
    return {[](void *const *parameters) {
                call(KERNEL, parameters, std::index_sequence_for<Parameter...>());
            },
            threads,
            blocks_at_once,
            sizeof...(Parameter),
            {sizeof(Parameter)...},
            {alignof(Parameter)...},
            __start_static_shared,
            __stop_static_shared,
            __ehdr_start,
            _end};
}

} // namespace sim

#endif
