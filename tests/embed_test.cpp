// An embedder's own parallel_for and allocator, from C++. The pool runs its tasks serially, last
// first. The linker sends the library's malloc and pthread_create here, to be counted.
#include <samebits.h>

#include <cstdio>
#include <cstring>
#include <pthread.h>
#include <random>
#include <vector>

namespace {

int mallocs, threads_started, passed, failed;

struct Embedder {
    int parallel_calls = 0, allocations = 0, live_blocks = 0;
    int failing_allocation = -1;
};

void run_in_reverse(void *context, int count, void (*task)(void *, int), void *argument) {
    static_cast<Embedder *>(context)->parallel_calls++;
    for (int index = count - 1; index >= 0; index--)
        task(argument, index);
}

void *allocate(void *context, size_t bytes) {
    auto *embedder = static_cast<Embedder *>(context);
    if (embedder->allocations++ == embedder->failing_allocation)
        return nullptr;
    embedder->live_blocks++;
    return new char[bytes];
}

void release(void *context, void *memory) {
    static_cast<Embedder *>(context)->live_blocks--;
    delete[] static_cast<char *>(memory);
}

void check(bool held, const char *what) {
    ++(held ? passed : failed);
    if (!held)
        std::printf("FAIL %s (last message: %s)\n", what, sb_last_error());
}

struct Matrix {
    std::vector<float> values;
    sb_tensor tensor{};

    Matrix(int64_t rows, int64_t columns) : values(static_cast<size_t>(rows * columns)) {
        std::mt19937 generator(static_cast<unsigned>(rows));
        std::normal_distribution<float> normal;
        for (float &value : values)
            value = normal(generator);
        const int64_t shape[] = {rows, columns};
        sb_tensor_init(&tensor, values.data(), SB_F32, 2, shape);
    }
};

// A matmul with a split depth, an add and a sum: one of each kind of kernel.
sb_status compute(std::vector<float> &result) {
    Matrix x(24, 9000), weight(40, 9000), y(24, 40), doubled(40, 9000), total(1, 1);
    sb_stream *stream = nullptr;
    sb_status status = sb_stream_create(&stream, SB_CPU, 0);
    if (status == SB_OK)
        status = sb_add(&weight.tensor, &weight.tensor, &doubled.tensor, stream);
    if (status == SB_OK)
        status = sb_linear(&x.tensor, &doubled.tensor, nullptr, &y.tensor, stream);
    if (status == SB_OK)
        status = sb_reduce("sum", &x.tensor, nullptr, 0, &total.tensor, stream);
    const sb_status finished = sb_stream_destroy(stream);
    result = y.values;
    result.push_back(total.values[0]);
    return status == SB_OK ? finished : status;
}

bool same_bits(const std::vector<float> &a, const std::vector<float> &b) {
    return std::memcmp(static_cast<const void *>(a.data()), b.data(), a.size() * sizeof(float)) ==
           0;
}

bool lends_threads() {
    Embedder lender;
    Matrix x(24, 9000), weight(40, 9000), lent(24, 40), own(24, 40);
    sb_lend_threads(run_in_reverse, &lender);
    bool fine = sb_linear(&x.tensor, &weight.tensor, nullptr, &lent.tensor, nullptr) == SB_OK &&
                threads_started == 0;
    const int calls = lender.parallel_calls;
    sb_lend_threads(nullptr, nullptr);
    fine = fine && sb_linear(&x.tensor, &weight.tensor, nullptr, &own.tensor, nullptr) == SB_OK;
    return fine && calls > 0 && lender.parallel_calls == calls &&
           same_bits(lent.values, own.values);
}

} // namespace

extern "C" {
void *__real_malloc(size_t bytes);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

void *__wrap_malloc(size_t bytes) {
    __atomic_fetch_add(&mallocs, 1, __ATOMIC_RELAXED);
    return __real_malloc(bytes);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*main)(void *), void *argument) {
    __atomic_fetch_add(&threads_started, 1, __ATOMIC_RELAXED);
    return __real_pthread_create(thread, attributes, main, argument);
}
}

int main() {
    Embedder embedder;
    const sb_host host = {sizeof(sb_host), &embedder, run_in_reverse, allocate, release};
    std::vector<float> embedded, retried, built_in;
    check(sb_set_host(&host) == SB_OK, "the hooks are accepted");
    check(sb_set(SB_SCOPE_PROCESS, SB_SETTING_THREADS, 5) == SB_OK, "five threads are accepted");
    check(compute(embedded) == SB_OK, "it runs on the embedder's pool");
    check(embedder.parallel_calls >= 3, "each operator used the embedder's pool");
    check(threads_started == 0, "the library started no thread");
    check(mallocs == 0 && embedder.allocations > 0, "all memory came from the embedder");
    sb_cache_clear();
    check(embedder.live_blocks == 0, "all memory went back");

    bool clean = true;
    for (int failing = embedder.allocations - 1; failing >= 0; failing--) {
        embedder.allocations = 0;
        embedder.failing_allocation = failing;
        clean = clean && compute(retried) == SB_ERROR_MEMORY && compute(retried) == SB_OK &&
                same_bits(retried, embedded);
        sb_cache_clear();
        clean = clean && embedder.live_blocks == 0;
    }
    check(clean, "any allocation may fail, with an error, no leak, and the same bits on a retry");

    check(compute(retried) == SB_OK && sb_set_host(nullptr) == SB_OK && embedder.live_blocks == 0,
          "removing the hooks gives the cache's memory back");
    check(lends_threads(), "a lent pool does the work until it is taken back");
    check(compute(built_in) == SB_OK, "it runs on its own pool");
    check(threads_started > 0 && mallocs > 0, "the counters see the built-in pool and malloc");
    check(same_bits(built_in, embedded), "both pools give the same bits");
    std::printf("%d passed, %d failed\n", passed, failed);
    return failed ? 1 : 0;
}
