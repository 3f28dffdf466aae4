/* What the simulated driver counts, for tests to read. With SIMULATED_COUNTS set, it also prints
 * each count that is not 0 as the process ends.
 *
 *   waits                 the calls that may block the host until a GPU has done something
 *   waits for kernels     those of them before which a kernel was still to run
 *   launches              of kernels, outside graphs and captures
 *   graph launches, graphs made, graph updates
 *   ordered allocations   from a memory pool, or in a capture */
#ifndef SB_SIMULATOR_COUNTS_H
#define SB_SIMULATOR_COUNTS_H

extern "C" long simulated_count(const char *name);

#endif
