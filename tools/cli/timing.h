/* From the times of several runs to the one that is reported. */
#ifndef SB_CLI_TIMING_H
#define SB_CLI_TIMING_H

/* Sorts the `count` values, of which there is at least one. */
double cli_median(double *values, int count);

#endif
