/* Tensor maps, and the tensor memory accelerator's copies. */
#include "accesses.h"

#include <cstring>

namespace sim {

namespace {

enum { AXES = 5, BOX_ALIGNMENT = 128, MAP_MARK = 0x70616d74 };

/* What the simulator keeps in a CUtensorMap. */
struct TensorMap {
    char *data;
    uint64_t shape[AXES], stride_bytes[AXES];
    uint16_t box[AXES];
    int rank, element_bytes, swizzle_bytes, mark;

    int row_bytes() const { return box[0] * element_bytes; }

    /* Under a swizzle, a shorter row still takes the swizzle's whole span. */
    int pitch() const { return std::max(row_bytes(), swizzle_bytes); }

    int rows() const {
        int count = 1;
        for (int axis = 1; axis < rank; axis++)
            count *= box[axis];
        return count;
    }
};
static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

int element_bytes_of(CUtensorMapDataType type) {
    switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16: return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32: return 4;
    default: return 0;
    }
}

const TensorMap &open_map(const void *address, uint32_t box, const Corner &corner) {
    check_map(address);
    const TensorMap &map = *(const TensorMap *)address;
    if (corner.rank != map.rank)
        fail("a tensor map of rank %d gets %d coordinates", map.rank, corner.rank);
    if ((int64_t)corner.at[0] * map.element_bytes % PIECE_BYTES)
        fail_with(CUDA_ERROR_MISALIGNED_ADDRESS,
                  "a box starts at column %d, which is not at a multiple of 16 bytes",
                  corner.at[0]);
    locate_shared(own_block(), box, (size_t)map.rows() * map.pitch(), BOX_ALIGNMENT);
    return map;
}

/* Calls visit(at, global, bytes) for each piece of 16 bytes of a box in shared memory. Only its
 * first `bytes` are inside the tensor. */
template <class Visit>
void each_piece(const TensorMap &map, const Corner &corner, uint32_t box, Visit visit) {
    const int64_t tensor_row_bytes = (int64_t)map.shape[0] * map.element_bytes;
    for (int row = 0, rows = map.rows(); row < rows; row++) {
        int64_t offset = 0;
        bool is_inside = true;
        for (int axis = 1, rest = row; axis < map.rank; rest /= map.box[axis++]) {
            const int64_t index = (int64_t)corner.at[axis] + rest % map.box[axis];
            is_inside &= index >= 0 && index < (int64_t)map.shape[axis];
            offset += is_inside ? index * (int64_t)map.stride_bytes[axis] : 0;
        }
        for (int along = 0; along < map.row_bytes(); along += PIECE_BYTES) {
            const int64_t column = (int64_t)corner.at[0] * map.element_bytes + along;
            const int64_t left = is_inside && column >= 0 ? tensor_row_bytes - column : 0;
            visit(swizzle(box + row * map.pitch() + along, map.swizzle_bytes),
                  left > 0 ? map.data + offset + column : nullptr,
                  (size_t)std::clamp<int64_t>(left, 0, PIECE_BYTES));
        }
    }
}

void add_load(Block &block, uint32_t barrier_at, int bytes, std::function<void(Stamp)> copy) {
    Mbarrier *barrier = &find_mbarrier(block, barrier_at);
    block.incoming_loads++;
    cluster->transfers.push_back({barrier, [&block, barrier, bytes, copy = std::move(copy)] {
                                      copy({++now, barrier->agent, 0, Stamp::ASYNC});
                                      block.incoming_loads--;
                                      complete_bytes(*barrier, bytes);
                                  }});
}

void load_box_into(Block &block, uint32_t to, const TensorMap &map, uint32_t barrier,
                   const Corner &corner) {
    each_piece(map, corner, to, [&](uint32_t at, const char *from, size_t bytes) {
        if (bytes)
            check_global(from, bytes, PIECE_BYTES);
        begin_async_write(block, at, PIECE_BYTES, PIECE_BYTES);
    });
    add_load(block, barrier, map.rows() * map.row_bytes(), [&block, &map, corner, to](Stamp stamp) {
        each_piece(map, corner, to, [&](uint32_t at, const char *from, size_t bytes) {
            void *piece = memset(end_async_write(block, at, PIECE_BYTES, stamp), 0, PIECE_BYTES);
            if (bytes)
                memcpy(piece, from, bytes);
        });
    });
}

} // namespace

void check_map(const void *map) {
    const Parameters &parameters = cluster->launch->parameters;
    if ((uintptr_t)map - (uintptr_t)parameters.bytes >= sizeof parameters.bytes)
        fail("a tensor map must stay among the kernel's parameters, and this is a copy");
    if (((const TensorMap *)map)->mark != MAP_MARK)
        fail("a tensor map was never encoded");
}

void load_box(uint32_t to, const void *address, uint32_t barrier, unsigned blocks, Corner corner) {
    const TensorMap &map = open_map(address, to, corner);
    for (int rank = 0; blocks >> rank; rank++)
        if (blocks >> rank & 1)
            load_box_into(visit_block(rank), to, map, barrier, corner);
}

void load_bytes(uint32_t to, const void *from, int bytes, uint32_t barrier) {
    Block &block = own_block();
    if (bytes <= 0 || bytes % PIECE_BYTES)
        fail("a bulk copy takes a multiple of 16 bytes, not %d", bytes);
    check_global(from, bytes, PIECE_BYTES);
    begin_async_write(block, to, bytes, PIECE_BYTES);
    add_load(block, barrier, bytes, [&block, to, from, bytes](Stamp stamp) {
        memcpy(end_async_write(block, to, bytes, stamp), from, bytes);
    });
}

void store_box(const void *address, uint32_t from, Corner corner) {
    const TensorMap &map = open_map(address, from, corner);
    if (*std::min_element(corner.at, corner.at + corner.rank) < 0)
        fail("a box that is stored cannot start at a negative coordinate");
    self->stores.add([&map, from, corner, issued = self->warp->clock] {
        each_piece(map, corner, from, [&](uint32_t at, char *to, size_t bytes) {
            if (!bytes)
                return;
            check_global(to, bytes, PIECE_BYTES);
            memcpy(to, read_async(own_block(), at, bytes, issued), bytes);
        });
    });
    tick(*self->warp);
}

void commit_stores() { self->stores.committed++; }

void wait_stores(int pending) {
    self->stores.wait(pending, [](const std::function<void()> &store) { store(); });
}

} // namespace sim

CUresult cuTensorMapEncodeTiled(CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void *data, const cuuint64_t *shape, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *box_steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
    const CUresult invalid = CUDA_ERROR_INVALID_VALUE;
    SIM_TRY(sim::check_context());
    SIM_REQUIRE(sim::current_gpu()->capability >= 90, CUDA_ERROR_NOT_SUPPORTED);
    SIM_REQUIRE(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && sim::element_bytes_of(type) &&
                    swizzle <= CU_TENSOR_MAP_SWIZZLE_128B &&
                    fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
                CUDA_ERROR_NOT_SUPPORTED);
    SIM_REQUIRE((uintptr_t)encoded % 64 == 0 && data && (uintptr_t)data % 16 == 0, invalid);
    SIM_REQUIRE(rank >= 1 && rank <= sim::AXES, invalid);
    sim::TensorMap map = {(char *)data,
                          {},
                          {},
                          {},
                          (int)rank,
                          sim::element_bytes_of(type),
                          swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle,
                          sim::MAP_MARK};
    for (unsigned axis = 0; axis < rank; axis++) {
        SIM_REQUIRE(shape[axis] >= 1 && shape[axis] <= 1ULL << 32, invalid);
        SIM_REQUIRE(box[axis] >= 1 && box[axis] <= 256 && box_steps[axis] == 1, invalid);
        SIM_REQUIRE(!axis || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < 1ULL << 40),
                    invalid);
        map.shape[axis] = shape[axis];
        map.stride_bytes[axis] = axis ? strides[axis - 1] : map.element_bytes;
        map.box[axis] = box[axis];
    }
    SIM_REQUIRE(map.row_bytes() % 16 == 0, invalid);
    SIM_REQUIRE(!map.swizzle_bytes || map.row_bytes() <= map.swizzle_bytes, invalid);
    memcpy(encoded, &map, sizeof map);
    return CUDA_SUCCESS;
}
