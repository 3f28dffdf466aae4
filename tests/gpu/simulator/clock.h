/* Vector clocks, which tell whether one access to shared memory is ordered before another. Each
 * warp and each mbarrier is an agent. Times come from one counter, and so are never reused. */
#ifndef SB_SIMULATOR_CLOCK_H
#define SB_SIMULATOR_CLOCK_H

#include <algorithm>
#include <cstdint>
#include <vector>

namespace sim {

/* Who made an access, and when. */
struct Stamp {
    uint64_t time : 46;
    uint64_t agent : 11;
    uint64_t lane : 5;
    uint64_t is_async : 1;   /* it went through the async proxy */
    uint64_t is_pending : 1; /* it is a copy that has begun and not ended */

    bool operator==(const Stamp &other) const {
        return __builtin_bit_cast(uint64_t, *this) == __builtin_bit_cast(uint64_t, other);
    }
};

enum { MOST_AGENTS = 1 << 11 };

class Clock {
  public:
    /* Up to when the agent's accesses are ordered before the clock's owner. */
    uint64_t seen(unsigned agent) const { return agent < of.size() ? of[agent].seen : 0; }

    /* Up to when they have also passed a proxy fence on the way. */
    uint64_t fenced(unsigned agent) const { return agent < of.size() ? of[agent].fenced : 0; }

    void set(unsigned agent, uint64_t time) {
        of.resize(std::max<size_t>(of.size(), agent + 1));
        of[agent].seen = time;
    }

    void join(const Clock &other) {
        of.resize(std::max(of.size(), other.of.size()));
        for (size_t i = 0; i < other.of.size(); i++)
            of[i] = {std::max(of[i].seen, other.of[i].seen),
                     std::max(of[i].fenced, other.of[i].fenced)};
    }

    /* Keeps only what both have seen. */
    void intersect(const Clock &other) {
        of.resize(std::min(of.size(), other.of.size()));
        for (size_t i = 0; i < of.size(); i++)
            of[i] = {std::min(of[i].seen, other.of[i].seen),
                     std::min(of[i].fenced, other.of[i].fenced)};
    }

    void fence() {
        for (Times &times : of)
            times.fenced = times.seen;
    }

    void clear() { of.clear(); }

  private:
    struct Times {
        uint64_t seen, fenced;
    };
    std::vector<Times> of;
};

} // namespace sim

#endif
