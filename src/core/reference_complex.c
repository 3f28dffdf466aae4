#include "core/reference_complex.h"

sb_complex sb_complex_read(const sb_tensor *tensor, const int64_t *index, sb_work work) {
    if (!sb_is_complex(tensor->dtype))
        return (sb_complex){sb_element_read(tensor, index, work), sb_number_of(work, 0)};
    const sb_tensor re = sb_complex_part(tensor, 0), im = sb_complex_part(tensor, 1);
    return (sb_complex){sb_element_read(&re, index, work), sb_element_read(&im, index, work)};
}

void sb_complex_write(const sb_tensor *tensor, const int64_t *index, sb_complex value) {
    if (!sb_is_complex(tensor->dtype)) {
        sb_element_write(tensor, index, value.re);
        return;
    }
    const sb_tensor re = sb_complex_part(tensor, 0), im = sb_complex_part(tensor, 1);
    sb_element_write(&re, index, value.re);
    sb_element_write(&im, index, value.im);
}

sb_complex sb_complex_conjugate(sb_complex x) {
    return (sb_complex){x.re, sb_number_multiply(sb_number_of(x.im.work, -1), x.im)};
}

sb_complex sb_complex_add(sb_complex a, sb_complex b) {
    return (sb_complex){sb_number_add(a.re, b.re), sb_number_add(a.im, b.im)};
}

sb_complex sb_complex_multiply(sb_complex a, sb_complex b) {
    return (sb_complex){
        sb_number_subtract(sb_number_multiply(a.re, b.re), sb_number_multiply(a.im, b.im)),
        sb_number_add(sb_number_multiply(a.re, b.im), sb_number_multiply(a.im, b.re))};
}

sb_complex sb_complex_scale(double re, double im, sb_complex x) {
    const sb_complex scale = {sb_number_of(x.re.work, re), sb_number_of(x.re.work, im)};
    if (scale.im.real != 0)
        return sb_complex_multiply(scale, x);
    return (sb_complex){sb_number_multiply(scale.re, x.re), sb_number_multiply(scale.re, x.im)};
}
