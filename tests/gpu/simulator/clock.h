/* Vector clocks, which tell whether one access to shared memory is ordered before another. Each
 * warp and each mbarrier is an agent. Times come from one counter, and so are never reused. */
#ifndef SB_SIMULATOR_CLOCK_H
#define SB_SIMULATOR_CLOCK_H

#include <algorithm>
#include <cstdint>
#include <vector>

namespace sim {

/* Who made an access, and when. It is one word, since every access to shared memory makes one. */
class Stamp {
  public:
    /* An async access went through the async proxy. A pending one has begun and not ended. */
    enum Kind { PLAIN = 0, ASYNC = 1, PENDING = 2 };

    Stamp() = default;
    Stamp(uint64_t time, unsigned agent, unsigned lane, Kind kind)
        : word(time << TIME_AT | agent << AGENT_AT | lane << LANE_AT | kind) {}

    uint64_t time() const { return word >> TIME_AT; }
    unsigned agent() const { return word % (1 << TIME_AT) >> AGENT_AT; }
    unsigned lane() const { return word % (1 << AGENT_AT) >> LANE_AT; }
    bool is_async() const { return word & ASYNC; }
    bool is_pending() const { return word & PENDING; }

  private:
    enum { LANE_AT = 2, AGENT_AT = 7, TIME_AT = 18 };
    uint64_t word = 0;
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
