/* samebits: tensor operators that give the same bits on any thread count, batch size and CPU.
 *
 * Every function is safe to call from any thread. One that can fail returns an sb_status and
 * leaves a message for sb_last_error(). The library never prints and never aborts.
 * docs/numerics.md defines the results; docs/c-api.md is the guide to this header. */
#ifndef SAMEBITS_H
#define SAMEBITS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SB_API __attribute__((visibility("default")))

#define SB_VERSION "0.2.0"
#define SB_NUMERICS_VERSION 2

#define SB_MAX_RANK 16
#define SB_MAX_INPUTS 16
#define SB_MAX_OUTPUTS 4
#define SB_MAX_THREADS 1024
#define SB_MAX_ORDINALS 32

/* The versions of the library that is loaded, which may be newer than this header's. */
SB_API const char *sb_version(void);
SB_API int sb_numerics_version(void);

/* ---- Errors ------------------------------------------------------------------------------- */

typedef enum sb_status {
    SB_OK = 0,
    SB_ERROR_INVALID = 1,     /* a bad argument, shape, attribute or setting */
    SB_ERROR_UNSUPPORTED = 2, /* a sound request that this machine or operator cannot serve */
    SB_ERROR_NOT_BUILT = 3,   /* an operator or device that this build leaves out */
    SB_ERROR_MEMORY = 4,
    SB_ERROR_SYSTEM = 5,  /* the operating system refused something */
    SB_ERROR_OVERFLOW = 6 /* see SB_SETTING_OVERFLOW */
} sb_status;

/* The message of the calling thread's latest failure. Success does not clear it. */
SB_API const char *sb_last_error(void);

/* Sets that message and returns `status`, for host tasks and code layered on the library.
 * The arguments may include sb_last_error(). */
SB_API sb_status sb_fail(sb_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- Tensors ------------------------------------------------------------------------------ */

typedef enum sb_dtype {
    SB_F32 = 0,
    SB_F64 = 1,
    SB_F16 = 2,
    SB_BF16 = 3,
    SB_I8 = 4,
    SB_I16 = 5,
    SB_I32 = 6,
    SB_I64 = 7,
    SB_U8 = 8,
    SB_U16 = 9,
    SB_U32 = 10,
    SB_BOOL = 11, /* one byte: 0 is false, anything else true */
    SB_C64 = 12,  /* a real and then an imaginary f32 */
    SB_C128 = 13  /* the same in f64 */
} sb_dtype;

/* A kind of device and an ordinal. Each name here is the first of its kind, and sb_device_at gives
 * the others. */
typedef enum sb_device {
    SB_CPU = 0,
    SB_CUDA = 1,
    SB_OPENCL = 2,
    SB_NO_DEVICE = 255 /* which every function refuses */
} sb_device;

typedef enum sb_format {
    SB_STRIDED = 0,
    SB_PACKED = 1 /* weights [N, K] as sb_pack lays them out; strides are unused */
} sb_format;

/* A view of memory that the caller owns. `data` is the element at index 0 and is aligned to the
 * size of an element, or of a complex one's part. Strides count elements and may be negative, or
 * zero on an input. */
typedef struct sb_tensor {
    void *data;
    sb_dtype dtype;
    sb_device device;
    sb_format format;
    int rank;
    int64_t shape[SB_MAX_RANK];
    int64_t strides[SB_MAX_RANK];
    int64_t reserved[4]; /* zero; later releases give it meaning */
} sb_tensor;

/* Describes a row-major tensor on the CPU. `data` may be NULL until the tensor is run. */
SB_API sb_status sb_tensor_init(sb_tensor *tensor, void *data, sb_dtype dtype, int rank,
                                const int64_t *shape);

/* The number of elements of a valid tensor. */
SB_API int64_t sb_tensor_count(const sb_tensor *tensor);

/* The bytes to allocate for a valid tensor: from its lowest address to its highest. */
SB_API size_t sb_tensor_bytes(const sb_tensor *tensor);

/* XXH3-128 of a CPU tensor's elements in row-major order, as 32 hex digits and a zero. Strides and
 * packing make no difference, and neither do the shape and the dtype. */
SB_API sb_status sb_tensor_digest(const sb_tensor *tensor, char digest[33]);

/* Bytes per element, or 0 for an unknown dtype. */
SB_API size_t sb_dtype_size(sb_dtype dtype);

/* Names are "f32", "bf16", "i64", "bool" and so on; NULL for a value past the last one.
 * Parsing also takes NumPy's spellings, such as "float32". */
SB_API const char *sb_dtype_name(sb_dtype dtype);
SB_API sb_status sb_dtype_parse(const char *name, sb_dtype *dtype);

/* ---- Settings ----------------------------------------------------------------------------- */

/* Each setting comes from the call's options, else the calling thread, else the process, else
 * the environment (read once), else the default. A change applies to the very next call. */

typedef enum sb_level {
    SB_LEVEL_OFF = 0,           /* no promise */
    SB_LEVEL_DETERMINISTIC = 1, /* the same bits from run to run */
    SB_LEVEL_STRONG = 2,        /* and for any strides, threads, instruction set and device */
    SB_LEVEL_BATCH = 3          /* and for any batch size, padding and release; the default */
} sb_level;

typedef enum sb_isa {
    SB_ISA_SCALAR = 0,
    SB_ISA_AVX2 = 1,
    SB_ISA_AVX512 = 2,
    SB_ISA_NEON = 3
} sb_isa;

/* How products of two bf16 or two f16 factors are summed, in contractions, convolutions and
 * attention. Any device computes any of these, and each level's promise holds within one. */
typedef enum sb_arithmetic {
    SB_ARITHMETIC_IEEE = 0,   /* fmas in f32; the default */
    SB_ARITHMETIC_HOPPER = 1, /* as the tensor cores of an H100, H200 or B200 */
    SB_ARITHMETIC_AMPERE = 2  /* as those of an A100 or an Ada GPU */
} sb_arithmetic;

/* "ieee", "hopper" or "ampere"; NULL for a value past the last one. */
SB_API const char *sb_arithmetic_name(sb_arithmetic arithmetic);

typedef enum sb_setting {
    SB_SETTING_LEVEL = 0,   /* an sb_level; SAMEBITS_LEVEL */
    SB_SETTING_THREADS = 1, /* 1 to SB_MAX_THREADS; SAMEBITS_THREADS; default: the usable cores */
    SB_SETTING_ISA = 2,     /* an sb_isa; SAMEBITS_ISA; default: the widest available */
    SB_SETTING_DEVICE = 3,  /* an sb_device; SAMEBITS_DEVICE; default: SB_CPU */
    /* The older strong-consistency switch, 0 or 1. It raises level 1 to 2 and does nothing else. */
    SB_SETTING_STRONG_CONSISTENCY = 4,
    /* 0 keeps operators out of a dump that is in progress. Default: 1. */
    SB_SETTING_DUMP = 5,
    /* 1 fails an operator that makes a NaN or an infinity from finite inputs, after it has written
     * its outputs; SAMEBITS_OVERFLOW; default: 0. */
    SB_SETTING_OVERFLOW = 6,
    SB_SETTING_ARITHMETIC = 7 /* an sb_arithmetic; SAMEBITS_ARITHMETIC; default: ieee */
} sb_setting;

typedef enum sb_scope { SB_SCOPE_THREAD = 0, SB_SCOPE_PROCESS = 1 } sb_scope;

/* As a value: leave the setting to the next source. */
#define SB_INHERIT (-1)

/* Settings for one call. Start from SB_OPTIONS_INIT; a NULL pointer inherits everything. */
typedef struct sb_options {
    size_t size; /* sizeof(sb_options), so that the struct can grow */
    int level;
    int threads;
    int isa;
    int device;
    int arithmetic;
} sb_options;

#define SB_OPTIONS_INIT                                                                            \
    { sizeof(sb_options), SB_INHERIT, SB_INHERIT, SB_INHERIT, SB_INHERIT, SB_INHERIT }

SB_API sb_status sb_set(sb_scope scope, sb_setting setting, int value);

/* What sb_set last stored in that scope, SB_INHERIT included: the value to restore later. */
SB_API sb_status sb_get(sb_scope scope, sb_setting setting, int *value);

/* Reads a value as the environment spells it: "3", "avx2", "cuda:1". This checks the spelling and
 * the range; whether the machine has that instruction set or device is checked on use. */
SB_API sb_status sb_setting_parse(sb_setting setting, const char *text, int *value);

/* The library owns this struct, and may append fields. */
typedef struct sb_setting_info {
    const char *name;     /* as in Python, and as its field of sb_options */
    const char *variable; /* of the environment; NULL if it has none */
    int lowest;
    int highest; /* of the device, the last kind: a device with an ordinal lies above it */
    const char *(*value_name)(int value); /* NULL if its values are plain numbers */
    const char *choices;                  /* for people, as is the next */
    const char *default_text;
    size_t offset; /* of its field in sb_options; 0 if it has none */
} sb_setting_info;

/* NULL for a value past the last setting. */
SB_API const sb_setting_info *sb_setting_describe(sb_setting setting);

/* Replaces each SB_INHERIT in `options` by the value in force on the calling thread. */
SB_API sb_status sb_options_resolve(sb_options *options);

/* "scalar", "avx2", "avx512", "neon"; NULL for a value past the last one. */
SB_API const char *sb_isa_name(sb_isa isa);

/* Whether this build has kernels for `isa` and this CPU can run them. */
SB_API int sb_isa_available(sb_isa isa);

/* ---- Streams, events and devices ---------------------------------------------------------- */

/* A stream runs its tasks in order, apart from the caller. After a task fails, the stream skips
 * the rest until sb_stream_wait reports the failure. A NULL stream runs each task at once.
 * Streams and events do not carry over into the child of a fork. */
typedef struct sb_stream sb_stream;
typedef struct sb_event sb_event;

/* `thread_limit` caps the workers on the stream's tasks; 0 leaves that to each plan. A stream
 * takes work for any device; its own is where the workspace of a graph that it captures lies. */
SB_API sb_status sb_stream_create(sb_stream **stream, sb_device device, int thread_limit);

/* A stream whose queue is the caller's CUstream or cudaStream_t, in the primary context of a CUDA
 * `device`. NULL is CUDA's legacy default stream. It has no thread: each call hands its work to
 * that queue before it returns, and returns any failure itself. A bad index is reported by the next
 * wait, or by a call that comes after the GPU has found it. Operators, copies within the device and
 * replays of those can be captured in the caller's CUDA graph. The queue must outlast the stream.
 */
SB_API sb_status sb_stream_wrap(sb_stream **stream, sb_device device, void *queue);

/* Applies to the tasks that are queued afterwards. */
SB_API sb_status sb_stream_set_thread_limit(sb_stream *stream, int thread_limit);

/* Waits for the tasks queued so far and returns the first failure among them. */
SB_API sb_status sb_stream_wait(sb_stream *stream);

/* Waits as above, then frees the stream. */
SB_API sb_status sb_stream_destroy(sb_stream *stream);

/* Queues a function of the caller's. It may call the library, but not with this stream. */
SB_API sb_status sb_stream_host_task(sb_stream *stream, sb_status (*task)(void *context),
                                     void *context);

#define SB_MAX_TASK_NAME 95

typedef struct sb_task_info {
    size_t size;      /* sizeof(sb_task_info) */
    const char *name; /* copied; at most SB_MAX_TASK_NAME bytes */
    double flops;     /* the task's work, for its rates; 0 if unknown */
    double bytes;
    int communicates; /* profiles count it as communication, of `bytes` in this dtype */
    sb_dtype dtype;
    /* May be NULL. Is called in place of a queued task that its stream skips. Such a task runs at
     * most once, so a graph cannot capture it. */
    void (*skipped)(void *context);
} sb_task_info;

/* A host task that profiles show under a name of its own. */
SB_API sb_status sb_stream_named_task(sb_stream *stream, const sb_task_info *info,
                                      sb_status (*task)(void *context), void *context);

SB_API sb_status sb_event_create(sb_event **event);

/* Tasks that still refer to the event keep it alive. */
SB_API void sb_event_destroy(sb_event *event);

/* The event completes when the stream reaches this point. Recording it again moves the point. */
SB_API sb_status sb_event_record(sb_event *event, sb_stream *stream);

/* Holds the stream's later tasks (the caller, for a NULL stream) until the latest record so far
 * has completed. It fails if the recording stream had failed by then. */
SB_API sb_status sb_event_wait(sb_event *event, sb_stream *stream);

/* Whether the latest record has completed. */
SB_API int sb_event_done(sb_event *event);

/* The time between two completed events. */
SB_API sb_status sb_event_elapsed(sb_event *start, sb_event *end, double *seconds);

/* "cpu", "cuda", "opencl", "cuda:1" and so on; NULL for a value that is no device. Counting up from
 * 0 to the first NULL lists the kinds. */
SB_API const char *sb_device_name(sb_device device);

/* CUDA's ordinals are those of CUDA_VISIBLE_DEVICES, below SB_MAX_ORDINALS. The other kinds have
 * only ordinal 0. Any other pair gives SB_NO_DEVICE. */
SB_API sb_device sb_device_at(sb_device kind, int ordinal);
SB_API sb_device sb_device_kind(sb_device device);
SB_API int sb_device_ordinal(sb_device device);

/* How many devices of that kind this machine has. After a 0, sb_last_error has the reason. */
SB_API int sb_device_count(sb_device kind);

/* The first use of a GPU loads its runtime. After a 0 or a NULL, sb_last_error has the reason. */
SB_API int sb_device_available(sb_device device);
SB_API const char *sb_device_model(sb_device device); /* for people, such as "NVIDIA H100" */

/* Device memory, aligned to 64 bytes. The host may add offsets to a GPU's addresses, but only
 * sb_device_copy reads and writes there. Running out is SB_ERROR_MEMORY, and harms nothing. */
SB_API sb_status sb_device_alloc(sb_device device, size_t bytes, void **memory);
SB_API void sb_device_free(sb_device device, void *memory);

typedef enum sb_direction { SB_TO_DEVICE = 0, SB_TO_HOST = 1, SB_WITHIN_DEVICE = 2 } sb_direction;

/* Within a GPU, the two ranges may not overlap. */
SB_API sb_status sb_device_copy(sb_device device, sb_direction direction, void *to,
                                const void *from, size_t bytes, sb_stream *stream);

/* ---- The operator table ------------------------------------------------------------------- */

typedef enum sb_attr_kind {
    SB_ATTR_INT = 0,
    SB_ATTR_INTS = 1,
    SB_ATTR_TEXT = 2,
    SB_ATTR_SCALAR = 3 /* a number such as alpha, which may change from one run to the next */
} sb_attr_kind;

/* A named argument of an operator. Text is accepted for every kind: "-1", "0,2", "true", "0.5".
 * An integer is accepted as a list of one, and as a scalar. */
typedef struct sb_attr {
    const char *name;
    sb_attr_kind kind;
    int count; /* of `integers` */
    union {
        int64_t integer;
        const int64_t *integers;
        const char *text;
        double scalar;
    } value;
} sb_attr;

SB_API sb_attr sb_attr_int(const char *name, int64_t value);
SB_API sb_attr sb_attr_ints(const char *name, const int64_t *values, int count);
SB_API sb_attr sb_attr_text(const char *name, const char *value);
SB_API sb_attr sb_attr_scalar(const char *name, double value);

/* The library owns the next two structs and may append fields to them. */

typedef struct sb_attr_info {
    const char *name;
    sb_attr_kind kind;
    int required;
    double default_value; /* of an integer or a scalar; NaN if no one number stands for it */
    const char *summary;
} sb_attr_info;

typedef struct sb_op_info {
    const char *name;
    const char *summary;
    const char *inputs; /* for people: "x, weight, [bias]" */
    int min_inputs;
    int max_inputs;
    int output_count;
    int attr_count;
    const sb_attr_info *const *attrs;
    uint32_t dtypes; /* bit 1 << dtype for each that an input may have, indices and masks aside */
    int level;       /* the highest level that the operator keeps */
    /* Sample calls, ending in NULL: a shape for each input, then attributes, all separated by
     * spaces, as in "[3,5] [5] alpha=2". A dtype before a shape ("bool[3]") fixes that input's;
     * the others take each real one of `dtypes` in turn. "->f16" chooses the first output's. */
    const char *const *cases;
    /* A plug-in's digests, as `samebits check --record` writes them. NULL for a built-in. */
    const char *digests;
} sb_op_info;

/* Loads a plug-in (docs/plug-ins.md), or each one in a folder. Those on SAMEBITS_OP_PATH load by
 * themselves when the table is first listed, or lacks a name; NULL gives the status of that. */
SB_API sb_status sb_load_ops(const char *path);

/* The operators of this build by name, and then those of plug-ins; NULL past the last one. */
SB_API const sb_op_info *sb_op_at(int index);
SB_API sb_status sb_op_find(const char *name, const sb_op_info **info);

/* Bit 1 << kind for each kind of device on which the operator has a kernel. */
SB_API uint32_t sb_op_devices(const sb_op_info *info);

/* Describes the outputs that operator `name` gives for these inputs: row-major, with NULL data.
 * The dtype is the usual one for the inputs. To get another, set it before planning. */
SB_API sb_status sb_infer(const char *name, const sb_tensor *const *inputs, int input_count,
                          const sb_attr *attrs, int attr_count, sb_tensor *outputs);

/* Says how to compute part of a result alone. `operands` are the inputs and then the outputs.
 * Bit a of input_axes[i] is set if axis a of input i runs along `axis` of the output: slicing
 * those axes gives that slice of the output, with the same bits at level 3.
 * SB_ERROR_UNSUPPORTED if the slices along that axis depend on each other. */
SB_API sb_status sb_infer_slicing(const char *name, const sb_tensor *const *operands,
                                  int operand_count, const sb_attr *attrs, int attr_count, int axis,
                                  uint32_t *input_axes);

/* One step of einsum, contract, matmul or linear, as docs/numerics.md orders them. */
typedef struct sb_contraction_step {
    /* Each is an input's number, or input_count plus the step that made it. The second is -1 for
     * an einsum of one input. */
    int inputs[2];
    char terms[3][SB_MAX_RANK + 1]; /* the labels of those two and of the result: a to z, A to F */
} sb_contraction_step;

/* `steps` has room for SB_MAX_INPUTS. SB_ERROR_UNSUPPORTED for any other operator. */
SB_API sb_status sb_infer_steps(const char *name, const sb_tensor *const *inputs, int input_count,
                                const sb_attr *attrs, int attr_count, sb_contraction_step *steps,
                                int *step_count);

typedef enum sb_index_kind {
    SB_NOT_INDICES = 0,
    SB_INDICES = 1, /* each from 0 to limit - 1 */
    SB_LENGTHS = 2, /* each from 0 to limit */
    SB_STARTS = 3   /* from 0, never falling, to at most limit */
} sb_index_kind;

/* Says which values input number `input` may hold, for tools that make up data. A run checks them
 * before it writes anything. */
SB_API sb_status sb_infer_indices(const char *name, const sb_tensor *const *inputs, int input_count,
                                  const sb_attr *attrs, int attr_count, int input,
                                  sb_index_kind *kind, int64_t *limit);

/* ---- Two phases: plan once, run often ----------------------------------------------------- */

/* A plan is immutable. It keeps the settings that it was made with, whichever thread runs it. */
typedef struct sb_plan sb_plan;

/* `operands` are the inputs and then the outputs; their addresses are not looked at.
 * Scalars among `attrs` are the values that sb_run uses. */
SB_API sb_status sb_plan_op(sb_plan **plan, const char *name, const sb_tensor *const *operands,
                            int operand_count, const sb_attr *attrs, int attr_count,
                            const sb_options *options);

SB_API sb_status sb_plan_einsum(sb_plan **plan, const char *spec, const sb_tensor *a,
                                const sb_tensor *b, const sb_tensor *out,
                                const sb_options *options);

SB_API void sb_plan_retain(sb_plan *plan);
SB_API void sb_plan_release(sb_plan *plan);

/* The bytes of workspace that each run in progress needs, on the plan's device and at any
 * alignment. Often 0. */
SB_API size_t sb_plan_workspace(const sb_plan *plan);

typedef struct sb_plan_info {
    size_t size; /* set to sizeof(sb_plan_info) before the call */
    const char *op;
    const char *kernel; /* kernel and tiles, for people; valid as long as the plan */
    int level;
    int threads; /* the limit; a run uses no more threads than it has tasks */
    int isa;
    int device;
    int64_t tasks; /* in the widest parallel step; on a GPU, its blocks */
    double flops;
    double bytes; /* read and written, each element once; of a table or cache, the part in use */
    size_t workspace;
    int arithmetic; /* the one in force, whether or not it governs this call */
} sb_plan_info;

SB_API sb_status sb_plan_describe(const sb_plan *plan, sb_plan_info *info);

/* Runs a plan on the addresses in `data`, one for each operand. It copies its arguments and
 * allocates nothing. The tensors and the workspace must stay valid until the task has run.
 * An output may not overlap an input, except for the exact in-place calls of docs/c-api.md. */
SB_API sb_status sb_run(sb_plan *plan, void *const *data, void *workspace, sb_stream *stream);

/* As sb_run, with new values for the operator's first `scalar_count` scalars, in table order. */
SB_API sb_status sb_run_scaled(sb_plan *plan, void *const *data, const double *scalars,
                               int scalar_count, void *workspace, sb_stream *stream);

/* ---- One call: the same two phases, through the plan cache -------------------------------- */

SB_API sb_status sb_call(const char *name, const sb_tensor *const *operands, int operand_count,
                         const sb_attr *attrs, int attr_count, const sb_options *options,
                         sb_stream *stream);

/* The work of that call, as its plan would describe it. */
SB_API sb_status sb_infer_flops(const char *name, const sb_tensor *const *operands,
                                int operand_count, const sb_attr *attrs, int attr_count,
                                const sb_options *options, double *flops);

/* Runs the operator's definition in plain scalar code, on CPU memory. Slow; for checking. */
SB_API sb_status sb_call_reference(const char *name, const sb_tensor *const *operands,
                                   int operand_count, const sb_attr *attrs, int attr_count);

SB_API sb_status sb_einsum(const char *spec, const sb_tensor *const *inputs, int input_count,
                           const sb_tensor *out, sb_stream *stream);

/* out = alpha * einsum(spec, a, b) + beta * c. c broadcasts to out and may be out itself.
 * With beta = 0 it is not read. */
SB_API sb_status sb_contract(const char *spec, double alpha, const sb_tensor *a, const sb_tensor *b,
                             double beta, const sb_tensor *c, const sb_tensor *out,
                             sb_stream *stream);

/* NumPy's matmul. */
SB_API sb_status sb_matmul(const sb_tensor *a, const sb_tensor *b, const sb_tensor *out,
                           sb_stream *stream);

/* out[..., N] = x[..., K] . weight[N, K] + bias[N]. bias may be NULL; weight may be packed. */
SB_API sb_status sb_linear(const sb_tensor *x, const sb_tensor *weight, const sb_tensor *bias,
                           const sb_tensor *out, sb_stream *stream);

/* Describes the packed form of weight[N, K]. Give it sb_tensor_bytes(packed) bytes, best aligned
 * to 64, then fill it with sb_pack. It serves any batch size under any settings, with the bits of
 * the unpacked weights. Its layout may change between releases: keep it out of files. */
SB_API sb_status sb_packed_init(sb_tensor *packed, const sb_tensor *weight);
SB_API sb_status sb_pack(const sb_tensor *weight, const sb_tensor *packed, sb_stream *stream);

SB_API sb_status sb_add(const sb_tensor *a, const sb_tensor *b, const sb_tensor *out,
                        sb_stream *stream);

/* Any operator of one or two inputs, by name: sb_unary("sqrt", ...), sb_binary("mul", ...). */
SB_API sb_status sb_unary(const char *name, const sb_tensor *x, const sb_tensor *out,
                          sb_stream *stream);
SB_API sb_status sb_binary(const char *name, const sb_tensor *a, const sb_tensor *b,
                           const sb_tensor *out, sb_stream *stream);

/* "sum", "mean", "prod", "max", "min", "argmax" or "argmin" over `axes` (NULL: all of them).
 * If out has the rank of x, the reduced axes are kept with length 1. */
SB_API sb_status sb_reduce(const char *name, const sb_tensor *x, const int64_t *axes,
                           int axis_count, const sb_tensor *out, sb_stream *stream);

/* Axis i of out is axis axes[i] of x. NULL reverses the axes. */
SB_API sb_status sb_permute(const sb_tensor *x, const int64_t *axes, const sb_tensor *out,
                            sb_stream *stream);

/* Convolution and pooling of x[N, C, 1 to 3 spatial axes], with PyTorch's windows. Each list has
 * one value for every spatial axis. NULL stands for a padding of 0, a dilation of 1, and a stride
 * of 1 in a convolution or of the kernel in a pool. */

/* weight is [O, C / groups, kernel axes]. bias is [O], or NULL. */
SB_API sb_status sb_conv(const sb_tensor *x, const sb_tensor *weight, const sb_tensor *bias,
                         const int64_t *stride, const int64_t *padding, const int64_t *dilation,
                         int64_t groups, const sb_tensor *out, sb_stream *stream);

/* The first largest element of each window, or its index among the spatial axes, as i64. */
SB_API sb_status sb_max_pool(const sb_tensor *x, const int64_t *kernel, const int64_t *stride,
                             const int64_t *padding, const int64_t *dilation, int ceil_mode,
                             const sb_tensor *out, sb_stream *stream);
SB_API sb_status sb_max_pool_indices(const sb_tensor *x, const int64_t *kernel,
                                     const int64_t *stride, const int64_t *padding,
                                     const int64_t *dilation, int ceil_mode, const sb_tensor *out,
                                     sb_stream *stream);

/* A `divisor` other than 0 replaces the count of each window's elements. */
SB_API sb_status sb_avg_pool(const sb_tensor *x, const int64_t *kernel, const int64_t *stride,
                             const int64_t *padding, int ceil_mode, int count_padding,
                             int64_t divisor, const sb_tensor *out, sb_stream *stream);

/* The shape of out sets the windows. */
SB_API sb_status sb_adaptive_avg_pool(const sb_tensor *x, const sb_tensor *out, sb_stream *stream);

typedef struct sb_cache_info {
    size_t size; /* set to sizeof(sb_cache_info) before the call */
    int64_t hits;
    int64_t misses;
    int64_t evictions;
    int64_t plans;
    int64_t capacity;
} sb_cache_info;

SB_API sb_status sb_cache_describe(sb_cache_info *info);

/* The cache drops its least recently used plan past this many (default 1024; 0 turns it off). */
SB_API sb_status sb_cache_set_capacity(int64_t plans);

/* Frees the cached plans and the idle workspaces of the one-call forms. A stream keeps its own
 * workspace on a GPU until it is destroyed. */
SB_API void sb_cache_clear(void);

/* ---- Graphs: capture a stream's work once, replay it often -------------------------------- */

#define SB_MAX_GRAPH_BUFFERS 32
#define SB_MAX_GRAPH_SCALARS 16

/* A graph is immutable. Its operators keep the settings that they were captured with. */
typedef struct sb_graph sb_graph;

typedef struct sb_buffer {
    void *address;
    size_t bytes;
} sb_buffer;

/* From here on the stream collects operators, copies, host tasks and replays, and runs none.
 * `buffers` is the memory that a replay may move: each operand, end of a copy and host task's
 * context that lies in one moves with it. Every other address stays as captured. */
SB_API sb_status sb_capture_begin(sb_stream *stream, const sb_buffer *buffers, int buffer_count);

/* Lets replays set the scalar `name` of the operator just captured, as their scalars[slot]. */
SB_API sb_status sb_capture_scalar(sb_stream *stream, const char *name, int slot);

/* Ends the capture. With a NULL `graph`, it discards the work. */
SB_API sb_status sb_capture_end(sb_stream *stream, sb_graph **graph);

SB_API void sb_graph_retain(sb_graph *graph);
SB_API void sb_graph_release(sb_graph *graph);

/* The bytes of workspace that each replay in progress needs, at any alignment. Often 0. */
SB_API size_t sb_graph_workspace(const sb_graph *graph);

/* Replays the graph with new addresses for its first `buffer_count` buffers and new values for its
 * first `scalar_count` slots; the rest are as captured. It checks every task's addresses and
 * scalars before it runs any, copies its arguments, plans nothing and allocates nothing.
 * On CUDA it launches CUDA graphs, which the driver makes when it first sees those addresses. */
SB_API sb_status sb_graph_run(sb_graph *graph, void *const *buffers, int buffer_count,
                              const double *scalars, int scalar_count, void *workspace,
                              sb_stream *stream);

/* ---- Profiles and dumps (docs/profiler.md, docs/dumps.md) --------------------------------- */

typedef enum sb_prof_level {
    SB_PROF_L0 = 0, /* names, times, and the shapes that plans know anyway */
    SB_PROF_L1 = 1, /* also types, block counts and a hash of the attributes */
    SB_PROF_L2 = 2  /* also attributes, and hardware counters where the system grants them */
} sb_prof_level;

/* Records the tasks of every thread under `directory`, which is made if need be, until the stop or
 * the end of the process. `samebits prof --export` decodes them. Under `samebits prof`, which
 * records the whole run, both calls do nothing. */
SB_API sb_status sb_prof_start(const char *directory, sb_prof_level level);
SB_API sb_status sb_prof_stop(void);

/* Records digests of each operator's operands, for `samebits diff`. `tensors` may be NULL, or
 * choose the calls whose tensors are saved too: "softmax,17,40-45" or "all". While SAMEBITS_DUMP
 * is set, both calls do nothing. */
SB_API sb_status sb_dump_start(const char *directory, const char *tensors);
SB_API sb_status sb_dump_stop(void);

enum { SB_RECORDING_PROFILE = 1, SB_RECORDING_DUMP = 2 };

/* Which of those two are in progress. */
SB_API int sb_recordings(void);

/* A call that another library has computed. The texts may be cut to fit. */
typedef struct sb_foreign_call {
    size_t size; /* sizeof(sb_foreign_call) */
    const char *name;
    const char *attrs;  /* for people; may be NULL */
    const char *kernel; /* likewise */
    int threads;
    sb_isa isa;
    const sb_tensor *const *operands; /* on the CPU: the inputs as they were, then the outputs */
    int input_count;                  /* at most SB_MAX_INPUTS */
    int output_count;                 /* 1 to SB_MAX_OUTPUTS */
} sb_foreign_call;

/* Adds it to the dump in progress, at level 0, so that `samebits diff` can compare runs of that
 * library. Without a dump it does nothing. */
SB_API sb_status sb_dump_foreign(const sb_foreign_call *call);

#define SB_MAX_RANGE_PATH 511
#define SB_MAX_RANGE_DEPTH 64

/* Names the work that the calling thread launches from here to the matching pop. Ranges nest into
 * a path, as "layer 3/attention". A push that fails past the limits still needs its pop. */
SB_API sb_status sb_range_push(const char *name);
SB_API sb_status sb_range_pop(void);

/* ---- Embedding ---------------------------------------------------------------------------- */

/* An embedder's own threads and memory. Either part may be left NULL. */
typedef struct sb_host {
    size_t size; /* sizeof(sb_host) */
    void *context;
    /* Calls task(argument, i) once for each i below count, in any order and on any threads, and
     * returns when all are done. Tasks never wait for each other. With this set, the library
     * starts no thread, so a new stream runs each task as it is queued. */
    void (*parallel_for)(void *context, int count, void (*task)(void *argument, int index),
                         void *argument);
    /* As malloc and free. A block always returns to the allocator that gave it. */
    void *(*allocate)(void *context, size_t bytes);
    void (*release)(void *context, void *memory);
} sb_host;

/* Call it while no other call is in progress. NULL restores the built-in pool and malloc.
 * It clears the cache, so only the plans, streams and events that you hold keep the old memory. */
SB_API sb_status sb_set_host(const sb_host *host);

/* As sb_host's parallel_for, but only for what runs on the calling thread, until it lends NULL.
 * It may be changed between any two calls. A program that has a pool of its own lends that around
 * its calls, so that two pools do not spin against each other. */
SB_API void sb_lend_threads(void (*parallel_for)(void *context, int count,
                                                 void (*task)(void *argument, int index),
                                                 void *argument),
                            void *context);

#ifdef __cplusplus
}
#endif

#endif
