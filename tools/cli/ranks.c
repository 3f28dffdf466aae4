#include "cli/ranks.h"

#include "core/setting_list.h"

#include <stdio.h>

cli_exit cli_join_ranks(sb_mesh **mesh) {
    CLI_TRY(
        cli_check(sb_mesh_create(mesh, SB_WORLD, 1, (const char *[]){"ranks"}, (int64_t[]){-1})));
    if (!cli_leads(*mesh))
        cli_keep_complaints();
    return CLI_SUCCESS;
}

cli_exit cli_impose(const sb_options *settings) {
    sb_options but_the_device = *settings;
    but_the_device.device = SB_INHERIT;
    return cli_check(sb_impose_options(SB_SCOPE_THREAD, but_the_device));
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
