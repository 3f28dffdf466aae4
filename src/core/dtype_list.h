/* Every dtype and its properties, in the order of sb_dtype. The host and the GPU kernels both read
 * this list, so it includes nothing.
 *
 * X(constant, name, NumPy's name, kind, bytes, part, fraction bits, largest finite value)
 *
 * The part is the dtype of a complex number's two halves; any other dtype is its own. Only floats
 * have the last two. The constant is also the name in a safetensors file. */
#ifndef SB_CORE_DTYPE_LIST_H
#define SB_CORE_DTYPE_LIST_H

/* The kinds are NumPy's letters for them. */
enum { SB_FLOAT = 'f', SB_SIGNED = 'i', SB_UNSIGNED = 'u', SB_BOOLEAN = 'b', SB_COMPLEX = 'c' };

#define SB_DTYPE_LIST(X)                                                                           \
    X(F32, "f32", "float32", SB_FLOAT, 4, F32, 23, 0x1.fffffep127)                                 \
    X(F64, "f64", "float64", SB_FLOAT, 8, F64, 52, 0x1.fffffffffffffp1023)                         \
    X(F16, "f16", "float16", SB_FLOAT, 2, F16, 10, 65504)                                          \
    X(BF16, "bf16", "bfloat16", SB_FLOAT, 2, BF16, 7, 0x1.fep127)                                  \
    X(I8, "i8", "int8", SB_SIGNED, 1, I8, 0, 0)                                                    \
    X(I16, "i16", "int16", SB_SIGNED, 2, I16, 0, 0)                                                \
    X(I32, "i32", "int32", SB_SIGNED, 4, I32, 0, 0)                                                \
    X(I64, "i64", "int64", SB_SIGNED, 8, I64, 0, 0)                                                \
    X(U8, "u8", "uint8", SB_UNSIGNED, 1, U8, 0, 0)                                                 \
    X(U16, "u16", "uint16", SB_UNSIGNED, 2, U16, 0, 0)                                             \
    X(U32, "u32", "uint32", SB_UNSIGNED, 4, U32, 0, 0)                                             \
    X(BOOL, "bool", "bool", SB_BOOLEAN, 1, BOOL, 0, 0)                                             \
    X(C64, "c64", "complex64", SB_COMPLEX, 8, F32, 0, 0)                                           \
    X(C128, "c128", "complex128", SB_COMPLEX, 16, F64, 0, 0)

#define SB_IF_FLOAT(constant, name, numpy, kind, ...)                                              \
    | ((kind) == SB_FLOAT) << SB_PLACE_OF_##constant
#define SB_IF_SIGNED(constant, name, numpy, kind, ...)                                             \
    | ((kind) == SB_SIGNED) << SB_PLACE_OF_##constant
#define SB_IF_UNSIGNED(constant, name, numpy, kind, ...)                                           \
    | ((kind) == SB_UNSIGNED) << SB_PLACE_OF_##constant
#define SB_IF_COMPLEX(constant, name, numpy, kind, ...)                                            \
    | ((kind) == SB_COMPLEX) << SB_PLACE_OF_##constant
#define SB_PLACE(constant, ...) SB_PLACE_OF_##constant,

enum { SB_DTYPE_LIST(SB_PLACE) SB_DTYPE_COUNT };

/* Sets of dtypes, with bit 1 << dtype for each. */
enum {
    SB_FLOAT_DTYPES = 0 SB_DTYPE_LIST(SB_IF_FLOAT),
    SB_SIGNED_DTYPES = 0 SB_DTYPE_LIST(SB_IF_SIGNED),
    SB_INTEGER_DTYPES = SB_SIGNED_DTYPES SB_DTYPE_LIST(SB_IF_UNSIGNED),
    SB_COMPLEX_DTYPES = 0 SB_DTYPE_LIST(SB_IF_COMPLEX),
    SB_ALL_DTYPES = (1 << SB_DTYPE_COUNT) - 1,
    SB_REAL_DTYPES = SB_ALL_DTYPES & ~SB_COMPLEX_DTYPES,
    SB_NUMBER_DTYPES = SB_FLOAT_DTYPES | SB_INTEGER_DTYPES
};

#endif
