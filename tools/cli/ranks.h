/* A command as one rank of an mpirun job. Rank 0 leads: it alone prints and writes. */
#ifndef SB_CLI_RANKS_H
#define SB_CLI_RANKS_H

#include "cli/report.h"
#include "samebits_dist.h"

#include <stdbool.h>

/* One axis of all the ranks. From here on, the others keep their complaints for the leader. */
cli_exit cli_join_ranks(sb_mesh **mesh);

/* Puts the settings in force, since calls on a mesh take no others. */
cli_exit cli_impose(const sb_options *settings);

/* Does nothing without a mesh. The leader tells of a failure that only another rank had. */
cli_exit cli_leave_ranks(sb_mesh *mesh, cli_exit code);

static inline bool cli_leads(const sb_mesh *mesh) { return !mesh || !sb_mesh_describe(mesh)->rank; }

#endif
