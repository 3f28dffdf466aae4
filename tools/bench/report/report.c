#include "bench/report/report.h"

#include "bench/report/sections.h"
#include "io/failure.h"
#include "io/foreign.h"

#define TITLE "samebits benchmark report"

sb_status bench_write_report(const json_t *results, const char *path) {
    html_page page;
    IO_TRY(io_check_replaceable(path, "<title>" TITLE "</title>"));
    IO_TRY(html_page_open(&page, TITLE));
    report_header(&page, results);
    report_problems(&page, results);
    report_ratios(&page, results);
    report_invariance(&page, results);
    report_rooflines(&page, results);
    report_sweeps(&page, results);
    report_timeseries(&page, results);
    report_table(&page, results);
    return html_page_save(&page, path);
}
