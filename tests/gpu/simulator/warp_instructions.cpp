/* The instructions that the lanes of a warp execute together: shuffles, votes, and mma.sync with
 * its loads and stores. */
#include "accesses.h"

#include <cstring>

namespace sim {

namespace {

struct Shuffle {
    uint64_t given;
    int lane;
    uint64_t taken;
};

/* A lane that has ended gives garbage. */
void execute_shuffle(Shuffle *const *lanes) {
    for (int i = 0; i < LANES; i++)
        if (lanes[i])
            lanes[i]->taken = lanes[lanes[i]->lane] ? lanes[lanes[i]->lane]->given : UINT64_MAX;
}

struct Reduce {
    Reduction reduction;
    int32_t value;
};

void execute_reduce(Reduce *const *lanes) {
    const Reduce *first = nullptr;
    int32_t result = 0;
    for (int i = 0; i < LANES; i++) {
        if (!lanes[i])
            continue;
        const int32_t x = lanes[i]->value;
        result = !first                               ? x
                 : first->reduction == Reduction::MIN ? std::min(result, x)
                 : first->reduction == Reduction::MAX ? std::max(result, x)
                                                      : result | x;
        first = first ? first : lanes[i];
    }
    for (int i = 0; i < LANES; i++)
        if (lanes[i])
            lanes[i]->value = result;
}

struct Matrices {
    uint32_t *words;
    uint32_t at;
    int count;
    bool is_transposed;
};

using Matrix = uint16_t[8][8];

uint16_t &element_of(Matrix &matrix, int lane, int half, bool is_transposed) {
    const int row = fragment_row(lane, 0), column = fragment_column(lane, 0) + half;
    return is_transposed ? matrix[column][row] : matrix[row][column];
}

void deal(Matrix &matrix, Matrices *const *lanes, int word, bool is_transposed) {
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane]->words[word] = element_of(matrix, lane, 0, is_transposed) |
                                   (uint32_t)element_of(matrix, lane, 1, is_transposed) << 16;
}

void gather(Matrix &matrix, Matrices *const *lanes, int word, bool is_transposed) {
    for (int lane = 0; lane < LANES; lane++)
        for (int half = 0; half < 2; half++)
            element_of(matrix, lane, half, is_transposed) = lanes[lane]->words[word] >> 16 * half;
}

void execute_load(Matrices *const *lanes) {
    require_whole_warp("ldmatrix");
    for (int word = 0; word < lanes[0]->count; word++) {
        Matrix matrix;
        for (int row = 0; row < 8; row++)
            memcpy(matrix[row], read_shared(own_block(), lanes[8 * word + row]->at, 16, 16), 16);
        deal(matrix, lanes, word, lanes[0]->is_transposed);
    }
}

void execute_store(Matrices *const *lanes) {
    require_whole_warp("stmatrix");
    for (int word = 0; word < lanes[0]->count; word++) {
        Matrix matrix;
        gather(matrix, lanes, word, lanes[0]->is_transposed);
        for (int row = 0; row < 8; row++)
            memcpy(write_shared(own_block(), lanes[8 * word + row]->at, 16, 16), matrix[row], 16);
    }
}

void execute_transpose(Matrices *const *lanes) {
    require_whole_warp("movmatrix");
    Matrix matrix;
    gather(matrix, lanes, 0, false);
    deal(matrix, lanes, 0, true);
}

struct Mma {
    bool is_f16;
    float *d;
    const uint32_t *a, *b;
};

void execute_mma(Mma *const *lanes) {
    require_whole_warp("mma.sync");
    uint16_t a[MMA_ROWS][MMA_DEPTH], b[MMA_DEPTH][MMA_COLUMNS];
    float sums[MMA_ROWS * MMA_COLUMNS];
    for (int lane = 0; lane < LANES; lane++) {
        place_a(a, lane, lanes[lane]->a);
        for (int i = 0; i < 4; i++) {
            b[fragment_column(lane, i / 2) + i % 2][lane / 4] = lanes[lane]->b[i / 2] >> i % 2 * 16;
            sums[place_of_sum(lane, i, MMA_COLUMNS)] = lanes[lane]->d[i];
        }
    }
    multiply_tile(cluster->launch->gpu->core, lanes[0]->is_f16, a, b, sums, MMA_COLUMNS);
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 4; i++)
            lanes[lane]->d[i] = sums[place_of_sum(lane, i, MMA_COLUMNS)];
}

} // namespace

uint64_t shuffle(uint64_t x, int lane) {
    Shuffle own = {x, lane, 0};
    in_warp<Shuffle, execute_shuffle>(own);
    return own.taken;
}

int32_t reduce(Reduction reduction, int32_t x) {
    Reduce own = {reduction, x};
    in_warp<Reduce, execute_reduce>(own);
    return own.value;
}

uint32_t lanes_where(bool x) { return reduce(Reduction::OR, int32_t((uint32_t)x << self->lane)); }

void load_matrices(uint32_t *words, uint32_t at, int count, bool is_transposed) {
    Matrices own = {words, at, count, is_transposed};
    in_warp<Matrices, execute_load>(own);
}

void store_matrices(const uint32_t *words, uint32_t at, int count, bool is_transposed) {
    Matrices own = {const_cast<uint32_t *>(words), at, count, is_transposed};
    in_warp<Matrices, execute_store>(own);
}

uint32_t transpose_matrix(uint32_t word) {
    Matrices own = {&word, 0, 1, true};
    in_warp<Matrices, execute_transpose>(own);
    return word;
}

void mma(bool is_f16, float *d, const uint32_t *a, const uint32_t *b) {
    Mma own = {is_f16, d, a, b};
    in_warp<Mma, execute_mma>(own);
}

} // namespace sim
