#include "cli/ranks.h"

#include <stdio.h>

cli_exit cli_join_ranks(sb_mesh **mesh) {
    CLI_TRY(
        cli_check(sb_mesh_create(mesh, SB_WORLD, 1, (const char *[]){"ranks"}, (int64_t[]){-1})));
    if (!cli_leads(*mesh))
        cli_keep_complaints();
    return CLI_SUCCESS;
}

cli_exit cli_impose(const sb_options *settings) {
    CLI_TRY(cli_check(sb_set(SB_SCOPE_THREAD, SB_SETTING_LEVEL, settings->level)));
    CLI_TRY(cli_check(sb_set(SB_SCOPE_THREAD, SB_SETTING_THREADS, settings->threads)));
    return cli_check(sb_set(SB_SCOPE_THREAD, SB_SETTING_ISA, settings->isa));
}

/* Closing waits for every rank, so none ends the job before the leader has spoken. */
cli_exit cli_leave_ranks(sb_mesh *mesh, cli_exit code) {
    if (!mesh)
        return code;
    const sb_status own =
        code == CLI_SUCCESS ? SB_OK : sb_fail(SB_ERROR_INVALID, "%s", cli_kept_complaint());
    const sb_status all = sb_mesh_agree(mesh, own, "the end of the command", NULL, 0);
    code = code == CLI_SUCCESS ? cli_check(all) : code;
    fflush(stdout);
    sb_mesh_close(mesh);
    return code;
}
