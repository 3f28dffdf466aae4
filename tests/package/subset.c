/* Linked against a build of add and sum alone. */
#include <samebits.h>

#include <stdio.h>

int main(void) {
    uint32_t negative_zero = 0x80000000, sum = 1, doubled = 1;
    sb_tensor x, total, twice;
    sb_tensor_init(&x, &negative_zero, SB_F32, 0, NULL);
    sb_tensor_init(&total, &sum, SB_F32, 0, NULL);
    sb_tensor_init(&twice, &doubled, SB_F32, 0, NULL);
    sb_reduce("sum", &x, NULL, 0, &total, NULL);
    sb_add(&x, &x, &twice, NULL);
    const sb_status status = sb_matmul(&x, &x, &total, NULL);
    printf("%x %x %d %s\n", sum, doubled, status == SB_ERROR_NOT_BUILT, sb_last_error());
    return 0;
}
