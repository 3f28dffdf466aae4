/* CUDA C and OpenCL C, one lane wide: the part of simd.h that the elementary functions use.
 * Compile CUDA with --fmad=false, and OpenCL with -cl-fp32-correctly-rounded-divide-sqrt. */
#ifndef SB_SIMD_GPU_H
#define SB_SIMD_GPU_H

#ifdef __CUDACC__
#include <math.h>
#include <stdint.h>
#define SB_INLINE static __device__ __forceinline__
#define SB_RARE static __device__ __noinline__
#define SB_TABLE static __device__ const
#define SB_TABLE_SPACE const
#define as_uint __float_as_uint
#define as_float __uint_as_float
#define as_ulong(x) ((uint64_t)__double_as_longlong(x))
#define as_double(x) __longlong_as_double((long long)(x))
#else
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;
/* PoCL 3 shares a local array among all blocks if it reaches a function that was not inlined. */
#define SB_INLINE static inline __attribute__((always_inline))
#define SB_RARE static __attribute__((noinline))
#define SB_TABLE static __constant
#define SB_TABLE_SPACE __constant
#endif

#define SB_UNROLL _Pragma("unroll")

#ifdef SB_IN_F32
typedef float real;
typedef uint32_t words;
SB_INLINE words bits_of(real x) { return as_uint(x); }
SB_INLINE real from_bits(words bits) { return as_float(bits); }
#elif defined(SB_IN_I64)
typedef int64_t real;
typedef uint64_t words;
#else
typedef double real;
typedef uint64_t words;
SB_INLINE words bits_of(real x) { return as_ulong(x); }
SB_INLINE real from_bits(words bits) { return as_double(bits); }
#endif

typedef real vec;
enum { LANES = 1 };

SB_INLINE vec vec_splat(real x) { return x; }
#ifndef SB_IN_I64
SB_INLINE vec vec_fma(vec a, vec b, vec c) { return fma(a, b, c); }
SB_INLINE vec vec_sqrt(vec x) { return sqrt(x); }
SB_INLINE vec vec_floor(vec x) { return floor(x); }
SB_INLINE vec vec_abs(vec x) { return fabs(x); }
#endif

#include "simd/one_lane.h"

#endif
