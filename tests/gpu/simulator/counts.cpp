#include "counts.h"

#include "queues.h"

#include <cstdio>
#include <map>

namespace {

auto &counts = *new std::map<std::string, long>;

__attribute__((destructor)) void print_counts() {
    if (!getenv("SIMULATED_COUNTS"))
        return;
    const auto lock = sim::lock_queues();
    for (const auto &[name, value] : counts)
        fprintf(stderr, "%s: %ld\n", name.c_str(), value);
}

} // namespace

void sim::count(const char *name) {
    const auto lock = lock_queues();
    counts[name]++;
}

long simulated_count(const char *name) {
    const auto lock = sim::lock_queues();
    const auto found = counts.find(name);
    return found == counts.end() ? 0 : found->second;
}
