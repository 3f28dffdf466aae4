#include "dist/mesh.h"

#include "base/sized.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

typedef struct dist_family {
    dist_wire wire;
    char names[SB_MAX_MESH_AXES][SB_MAX_AXIS_NAME + 1];
    sb_mesh_info whole;
    sb_mesh *meshes[1 << SB_MAX_MESH_AXES]; /* by their axes */
    LIST_ENTRY(dist_family) link;
} dist_family;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, dist_family) families;

static int part_of(const sb_mesh_info *info, uint32_t axes, int rank) {
    int part = 0, step = 1;
    for (int axis = info->axis_count - 1; axis >= 0; rank /= info->lengths[axis--]) {
        if (axes >> axis & 1) {
            part += rank % info->lengths[axis] * step;
            step *= info->lengths[axis];
        }
    }
    return part;
}

int dist_part_of(const sb_mesh *mesh, uint32_t axes, int rank) {
    return part_of(&mesh->shown, axes, rank);
}

int dist_part_count(const sb_mesh *mesh, uint32_t axes) {
    return dist_part_of(mesh, axes, mesh->shown.size - 1) + 1;
}

static sb_mesh *make_mesh(dist_family *family, uint32_t axes) {
    const sb_mesh_info *whole = &family->whole;
    const int size = part_of(whole, axes, whole->size - 1) + 1;
    sb_mesh *mesh = calloc(1, sizeof *mesh + 2 * DIST_PARCEL_BYTES +
                                  (size_t)size * (2 * sizeof(dist_turns) + sizeof(int)));
    if (!mesh)
        return NULL;
    mesh->family = family;
    mesh->parcels = (char *)(mesh + 1);
    mesh->pair_turns = (dist_turns *)(mesh->parcels + 2 * DIST_PARCEL_BYTES);
    int *members = (int *)(mesh->pair_turns + 2 * size), level = 0;
    for (int rank = 0; rank < whole->size; rank++)
        if (part_of(whole, ~axes, rank) == part_of(whole, ~axes, whole->rank))
            members[part_of(whole, axes, rank)] = rank;
    sb_mesh_info *shown = &mesh->shown;
    *shown = (sb_mesh_info){.size = size, .rank = part_of(whole, axes, whole->rank)};
    for (int axis = 0; axis < whole->axis_count; axis++) {
        if (axes >> axis & 1) {
            shown->names[shown->axis_count] = family->names[axis];
            shown->lengths[shown->axis_count] = whole->lengths[axis];
            shown->coordinates[shown->axis_count++] = part_of(whole, 1U << axis, whole->rank);
        }
    }
    mesh->group = (dist_group){&family->wire, size, shown->rank, members, (int)axes, (int)axes};
    dist_mpi.MPI_Query_thread(&level);
    mesh->takes_streams = level == DIST_THREAD_MULTIPLE;
    return family->meshes[axes] = mesh;
}

static int find_axis(const dist_family *family, const char *name) {
    int axis = family->whole.axis_count - 1;
    while (axis >= 0 && strcmp(family->names[axis], name) != 0)
        axis--;
    return axis;
}

static sb_status lay_out(dist_family *family, int count, const char *const *names,
                         const int64_t *lengths) {
    sb_mesh_info *whole = &family->whole;
    if (count < 1 || count > SB_MAX_MESH_AXES || !names || !lengths)
        return SB_INVALID("a mesh needs the names and lengths of 1 to %d axes", SB_MAX_MESH_AXES);
    double product = 1;
    int free_axis = -1;
    for (whole->axis_count = 0; whole->axis_count < count; whole->axis_count++) {
        const int axis = whole->axis_count;
        const char *name = names[axis];
        if (!name || !*name || strlen(name) > SB_MAX_AXIS_NAME || find_axis(family, name) >= 0)
            return SB_INVALID("axis %d needs a name of its own, of 1 to %d bytes", axis,
                              SB_MAX_AXIS_NAME);
        snprintf(family->names[axis], sizeof family->names[axis], "%s", name);
        if (lengths[axis] < 1 && (lengths[axis] != -1 || free_axis >= 0))
            return SB_INVALID("axis '%s' has length %lld; one may be -1, and the rest are positive",
                              name, (long long)lengths[axis]);
        free_axis = lengths[axis] == -1 ? axis : free_axis;
        product *= (double)sb_abs(lengths[axis]);
        whole->lengths[axis] = (int)sb_min(lengths[axis], whole->size);
    }
    if (product > whole->size ||
        (free_axis < 0 ? product < whole->size : whole->size % (int)product))
        return SB_INVALID("the mesh's lengths multiply to %s%.0f, but there are %d ranks",
                          free_axis < 0 ? "" : "a multiple of ", product, whole->size);
    if (free_axis >= 0)
        whole->lengths[free_axis] = whole->size / (int)product;
    return SB_OK;
}

static void await_calls(sb_mesh *mesh) {
    dist_await_turn(&mesh->turns, mesh->turns.issued);
    for (int i = 0; i < 2 * mesh->shown.size; i++)
        dist_await_turn(&mesh->pair_turns[i], mesh->pair_turns[i].issued);
}

static void leave(dist_family *family) {
    for (int axes = 0; axes < SB_COUNT(family->meshes); axes++)
        if (family->meshes[axes])
            await_calls(family->meshes[axes]);
    dist_say_farewell(&family->wire);
}

/* The meshes stay, since the program may yet close them. */
static void leave_all(void) {
    dist_family *family;
    pthread_mutex_lock(&lock);
    LIST_FOREACH(family, &families, link)
    leave(family);
    LIST_FOREACH(family, &families, link)
    dist_close_wire(&family->wire);
    pthread_mutex_unlock(&lock);
}

static void close_family(dist_family *family) {
    pthread_mutex_lock(&lock);
    LIST_REMOVE(family, link);
    pthread_mutex_unlock(&lock);
    leave(family);
    dist_close_wire(&family->wire);
    for (int axes = 0; axes < SB_COUNT(family->meshes); axes++) {
        if (family->meshes[axes])
            free(family->meshes[axes]->stack);
        free(family->meshes[axes]);
    }
    free(family);
}

/* The ranks first meet as one axis, since they may disagree on the others. */
static sb_status found(dist_family *family, int count, const char *const *names,
                       const int64_t *lengths, sb_mesh **result) {
    sb_mesh_info *whole = &family->whole;
    *whole =
        (sb_mesh_info){family->wire.size, family->wire.rank, 1, .lengths = {family->wire.size}};
    sb_mesh *line = make_mesh(family, 1), *mesh = NULL;
    if (!line)
        return DIST_NO_MEMORY;
    family->meshes[1] = NULL;
    char what[SB_MAX_MESH_AXES * 48] = "the creation of a mesh";
    dist_claim claim = {what, .status = result ? lay_out(family, count, names, lengths)
                                               : SB_INVALID("the place for the mesh is NULL")};
    for (int axis = 0; claim.status == SB_OK && axis < count; axis++)
        snprintf(what + strlen(what), sizeof what - strlen(what), " %s=%d", names[axis],
                 whole->lengths[axis]);
    if (claim.status == SB_OK && !(mesh = make_mesh(family, (1U << count) - 1)))
        claim.status = DIST_NO_MEMORY;
    const sb_status status = dist_check(line, &claim);
    free(line);
    if (result && status == SB_OK)
        *result = mesh;
    return status;
}

sb_status sb_mesh_create(sb_mesh **mesh, int communicator, int axis_count, const char *const *names,
                         const int64_t *lengths) {
    if (mesh)
        *mesh = NULL;
    SB_TRY(dist_start_mpi(leave_all));
    dist_family *family = calloc(1, sizeof *family);
    if (!family)
        return DIST_NO_MEMORY;
    sb_status status = dist_open_wire(&family->wire, communicator);
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&families, family, link);
    pthread_mutex_unlock(&lock);
    if (status == SB_OK)
        status = found(family, axis_count, names, lengths, mesh);
    if (status != SB_OK)
        close_family(family);
    return status;
}

void sb_mesh_close(sb_mesh *mesh) {
    if (mesh && mesh->shown.axis_count == mesh->family->whole.axis_count)
        close_family(mesh->family);
}

sb_status sb_mesh_along(sb_mesh *mesh, const char *const *names, int count, sb_mesh **sub_mesh) {
    if (!mesh || !names || !sub_mesh || count < 1)
        return SB_INVALID("sb_mesh_along needs a mesh, some names, and room for its result");
    uint32_t axes = 0;
    for (int i = 0; i < count; i++) {
        const int axis = names[i] ? find_axis(mesh->family, names[i]) : -1;
        if (axis < 0 || !(mesh->group.send_tag >> axis & 1))
            return SB_INVALID("the mesh has no axis '%.100s'", names[i] ? names[i] : "");
        axes |= 1U << axis;
    }
    pthread_mutex_lock(&lock);
    *sub_mesh = mesh->family->meshes[axes];
    if (!*sub_mesh && !mesh->group.wire->is_broken)
        *sub_mesh = make_mesh(mesh->family, axes);
    pthread_mutex_unlock(&lock);
    return *sub_mesh ? SB_OK : SB_FAIL(SB_ERROR_SYSTEM, "out of memory, or the mesh is broken");
}

const sb_mesh_info *sb_mesh_describe(const sb_mesh *mesh) { return mesh ? &mesh->shown : NULL; }

sb_status sb_mesh_count(const sb_mesh *mesh, sb_mesh_counters *counters) {
    if (!mesh)
        return SB_INVALID("sb_mesh_count needs a mesh");
    const _Atomic int64_t *counts = mesh->group.wire->counters;
    const sb_mesh_counters all = {.bytes_sent = counts[DIST_BYTES_SENT],
                                  .bytes_received = counts[DIST_BYTES_RECEIVED],
                                  .messages_sent = counts[DIST_MESSAGES_SENT],
                                  .flops = counts[DIST_FLOPS],
                                  .operand_bytes = counts[DIST_OPERAND_BYTES],
                                  .gathered_operands = counts[DIST_GATHERED_OPERANDS]};
    return SB_WRITE_SIZED(sb_mesh_counters, gathered_operands, counters, &all);
}

sb_status dist_check(sb_mesh *mesh, const dist_claim *claim) {
    return dist_agree(&mesh->group, claim, &(dist_cargo){.parcels = mesh->parcels});
}
