/* mpirun -n N sharded: x times its transpose, with the summed axis split among the ranks.
 * It prints one digest for any N. */
#include <samebits_dist.h>

#include <stdio.h>

enum { ROWS = 8, TERMS = 1000 };

int main(void) {
    static float values[ROWS][TERMS], products[ROWS][ROWS];
    sb_tensor x, y;
    sb_tensor_init(&x, values, SB_F32, 2, (int64_t[]){ROWS, TERMS});
    sb_tensor_init(&y, products, SB_F32, 2, (int64_t[]){ROWS, ROWS});
    const sb_attr random[] = {sb_attr_ints("shape", x.shape, 2), sb_attr_int("seed", 1)},
                  spec = sb_attr_text("spec", "mk,nk->mn");
    const sb_placement by_terms = {.kind = SB_SHARD, .dim = 1};
    const sb_sharded *sharded = NULL, *partial = NULL;
    sb_mesh *mesh = NULL;
    char digest[33];

    const int failed =
        sb_call("normal", (const sb_tensor *[]){&x}, 1, random, 2, NULL, NULL) ||
        sb_mesh_create(&mesh, SB_WORLD, 1, (const char *[]){"tp"}, (int64_t[]){-1}) ||
        sb_distribute(mesh, &x, SB_EVERY_RANK, &by_terms, &sharded) ||
        sb_sharded_call("einsum", (const sb_sharded *[]){sharded, sharded}, 2, &spec, 1, SB_INHERIT,
                        &partial) ||
        sb_sharded_gather(partial, SB_EVERY_RANK, &y) || sb_tensor_digest(&y, digest);
    if (failed)
        fprintf(stderr, "%s\n", sb_last_error());
    else if (sb_mesh_describe(mesh)->rank == 0)
        puts(digest);

    sb_sharded_release(partial);
    sb_sharded_release(sharded);
    sb_mesh_close(mesh);
    return failed;
}
