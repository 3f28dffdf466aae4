/* The parts of the page. Each prints nothing if no result has anything for it. */
#ifndef SB_BENCH_REPORT_SECTIONS_H
#define SB_BENCH_REPORT_SECTIONS_H

#include "bench/report/fields.h"
#include "bench/report/groups.h"

void report_header(html_page *page, const json_t *results);
void report_problems(html_page *page, const json_t *results);
void report_ratios(html_page *page, const json_t *results);
void report_invariance(html_page *page, const json_t *results);
void report_rooflines(html_page *page, const json_t *results);
void report_sweeps(html_page *page, const json_t *results);
void report_timeseries(html_page *page, const json_t *results);
void report_table(html_page *page, const json_t *results);

#endif
