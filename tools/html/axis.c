#include "html/axis.h"

#include <math.h>

static const double largest = 1e30, smallest = 1e-30;
static const double pixels_per_tick = 46;

bool html_can_plot(html_scale scale, double value) {
    return fabs(value) <= largest && (scale == HTML_LINEAR || value >= smallest);
}

html_axis html_axis_empty(html_scale scale) {
    return (html_axis){.scale = scale, .low = largest, .high = -largest};
}

void html_axis_include(html_axis *axis, double value) {
    if (!html_can_plot(axis->scale, value))
        return;
    axis->low = fmin(axis->low, value);
    axis->high = fmax(axis->high, value);
}

/* The first of 1, 2, 5, 10, 20 and so on, at any power of ten, that is at least `step`. */
static double round_step(double step) {
    const double power = pow(10, floor(log10(step))), digit = step / power;
    return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

static void fit_linear(html_axis *axis, int intervals) {
    /* Ticks closer than this would all print alike. */
    const double least_span = fmax(fabs(axis->high) * 1e-4, smallest);
    if (axis->high - axis->low < least_span)
        axis->high = axis->low + fmax(fabs(axis->low) * 0.1, 1);
    const double step = round_step((axis->high - axis->low) / intervals);
    const double first = floor(axis->low / step), last = ceil(axis->high / step);
    axis->low = first * step;
    axis->high = last * step;
    for (int i = 0; i <= last - first && i < HTML_MAX_TICKS; i++)
        axis->ticks[axis->tick_count++] = (first + i) * step;
}

static void fit_logarithmic(html_axis *axis, int intervals) {
    const double base = axis->scale == HTML_LOG2 ? 2 : 10;
    const double slack = 1e-9; /* so that an exact power does not add an empty interval */
    const double first = floor(log(axis->low) / log(base) + slack);
    const double last = fmax(ceil(log(axis->high) / log(base) - slack), first + 1);
    const double step = ceil((last - first) / intervals);
    axis->low = pow(base, first);
    axis->high = pow(base, last);
    /* Multiples of the step, so that 1 is a tick whenever it is in range. */
    const double first_tick = ceil(first / step) * step;
    for (int i = 0; first_tick + i * step <= last && i < HTML_MAX_TICKS; i++)
        axis->ticks[axis->tick_count++] = pow(base, first_tick + i * step);
}

void html_axis_fit(html_axis *axis, double start, double end) {
    if (axis->low > axis->high)
        axis->low = axis->high = 1;
    axis->start = start;
    axis->end = end;
    const double room = fabs(end - start) / pixels_per_tick;
    const int intervals = (int)fmin(fmax(ceil(room), 2), HTML_MAX_TICKS - 3);
    if (axis->scale == HTML_LINEAR)
        fit_linear(axis, intervals);
    else
        fit_logarithmic(axis, intervals);
}

void html_axis_trim(html_axis *axis, double high) {
    if (!(high > axis->low && high < axis->high))
        return;
    axis->high = high;
    while (axis->tick_count > 0 && axis->ticks[axis->tick_count - 1] > high)
        axis->tick_count--;
}

double html_axis_position(const html_axis *axis, double value) {
    const double inside = fmin(fmax(value, axis->low), axis->high); /* fmax drops a NaN */
    const double share = axis->scale == HTML_LINEAR
                             ? (inside - axis->low) / (axis->high - axis->low)
                             : log(inside / axis->low) / log(axis->high / axis->low);
    return axis->start + share * (axis->end - axis->start);
}
