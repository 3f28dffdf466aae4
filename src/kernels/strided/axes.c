#include "kernels/strided/axes.h"

void sb_axes_add(sb_axes *axes, sb_axis axis) {
    if (axis.length != 1)
        axes->axis[axes->rank++] = axis;
}

int64_t sb_axes_count(const sb_axes *axes) {
    int64_t count = 1;
    for (int i = 0; i < axes->rank; i++)
        count *= axes->axis[i].length;
    return count;
}

static int64_t step_size(const sb_axis *axis, int operand) {
    return axis->strides[operand] ? sb_abs(axis->strides[operand]) : INT64_MAX;
}

void sb_axes_sort(sb_axes *axes, int operand) {
    for (int i = 1; i < axes->rank; i++) {
        const sb_axis moving = axes->axis[i];
        int at = i;
        for (; at > 0 && step_size(&axes->axis[at - 1], operand) > step_size(&moving, operand);
             at--)
            axes->axis[at] = axes->axis[at - 1];
        axes->axis[at] = moving;
    }
}

static bool continues(const sb_axis *inner, const sb_axis *outer) {
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        if (outer->strides[operand] != inner->strides[operand] * inner->length)
            return false;
    return true;
}

void sb_axes_merge(sb_axes *axes) {
    int kept = 0;
    for (int i = 0; i < axes->rank; i++) {
        if (kept && continues(&axes->axis[kept - 1], &axes->axis[i]))
            axes->axis[kept - 1].length *= axes->axis[i].length;
        else
            axes->axis[kept++] = axes->axis[i];
    }
    axes->rank = kept;
}

int sb_axes_fastest(const sb_axes *axes, int operand) {
    int fastest = -1;
    int64_t least = INT64_MAX;
    for (int i = 0; i < axes->rank; i++) {
        if (step_size(&axes->axis[i], operand) < least) {
            least = step_size(&axes->axis[i], operand);
            fastest = i;
        }
    }
    return fastest;
}

int64_t sb_axes_neighbour(const sb_axes *axes, int operand) {
    int64_t distance = 1;
    for (int i = 0; i < axes->rank; i++) {
        if (axes->axis[i].strides[operand] == 1)
            return i ? distance : 0;
        distance *= axes->axis[i].length;
    }
    return 0;
}

void sb_axes_offsets(const sb_axes *axes, int64_t index, int64_t offsets[SB_AXIS_OPERANDS]) {
    for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
        offsets[operand] = 0;
    for (int i = 0; i < axes->rank && index; i++) {
        const int64_t position = index % axes->axis[i].length;
        index /= axes->axis[i].length;
        for (int operand = 0; operand < SB_AXIS_OPERANDS; operand++)
            offsets[operand] += position * axes->axis[i].strides[operand];
    }
}

void sb_axes_places(const sb_axes *axes, int operand, int64_t first, int64_t count,
                    sb_place *places) {
    if (axes->rank == 0) {
        places[0] = (sb_place){0, 1};
        return;
    }
    int64_t position[SB_MAX_AXES] = {0}, offset = 0; /* offset leaves out axis 0 */
    for (int i = 0; i < axes->rank && first; i++) {
        position[i] = first % axes->axis[i].length;
        first /= axes->axis[i].length;
        offset += i ? position[i] * axes->axis[i].strides[operand] : 0;
    }
    const int64_t stride = axes->axis[0].strides[operand], shrink = stride == 1;
    for (int64_t done = 0; done < count;) {
        const int64_t length = sb_min(axes->axis[0].length - position[0], count - done);
        sb_place place = {offset + position[0] * stride, shrink ? length : 1};
        for (const int64_t end = done + length; done < end; done++) {
            places[done] = place;
            place = (sb_place){place.offset + stride, place.run - shrink};
        }
        position[0] = 0;
        for (int i = 1; i < axes->rank; i++) {
            offset += axes->axis[i].strides[operand];
            if (++position[i] < axes->axis[i].length)
                break;
            offset -= position[i] * axes->axis[i].strides[operand];
            position[i] = 0;
        }
    }
    /* A run goes on into the next row if this operand, unlike the others, has no gap there. */
    if (axes->rank > 1 && shrink && axes->axis[1].strides[operand] == axes->axis[0].length)
        for (int64_t i = count - 2; i >= 0; i--)
            if (places[i + 1].offset == places[i].offset + 1)
                places[i].run = places[i + 1].run + 1;
}
