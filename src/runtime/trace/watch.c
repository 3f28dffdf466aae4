#include "runtime/trace/watch.h"

atomic_uint sb_watchers = SB_WATCH_UNREAD;
