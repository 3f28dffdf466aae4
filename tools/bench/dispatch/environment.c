/* Describes this machine as InfiniMetrics' dashboard expects. */
#include "base/cpu.h"
#include "bench/dispatch/dispatch.h"
#include "bench/measure/loops.h"
#include "bench/measure/memory.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

/* ARM kernels give no model name, so the architecture stands in. */
static json_t *cpu_model(const struct utsname *system) {
    char line[256], model[256] = "";
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && !*model && fgets(line, sizeof line, file))
        sscanf(line, "model name : %255[^\n]", model);
    if (file)
        fclose(file);
    return io_json_text(*model ? model : system->machine);
}

json_t *bench_environment(const char *framework, const char *version, const char *replaced,
                          json_t *accelerator) {
    struct utsname system = {0};
    uname(&system);
    json_t *model = cpu_model(&system);
    json_t *device = json_pack("{s:O,s:i,s:i,s:s,s:s,s:s}", "model", model, "count", 0,
                               "memory_gb_per_card", 0, "driver", "", "cuda", "", "type", "cpu");
    json_object_update(device, accelerator);
    json_t *machine =
        json_pack("{s:o,s:i,s:i,s:s,s:s++,s:[o]}", "cpu_model", model, "memory_gb",
                  (int)lround(bench_memory_bytes() / 0x1p30), "cores", sb_this_cpu()->cores, "isa",
                  sb_isa_name((sb_isa)bench_widest_isa()), "system", system.sysname, " ",
                  system.release, "accelerators", device);
    return json_pack("{s:i,s:s,s:[{s:o,s:[{s:s,s:s,s:s*}]}]}", "cluster_scale", 1, "topology",
                     "single node", "cluster", "machine", machine, "framework", "name", framework,
                     "version", version, "original", replaced);
}
