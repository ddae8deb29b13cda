#pragma once

#include "skipgrad/tensor/error.hpp"

namespace skipgrad {

/// The cores that this process may use, by its affinity and its control group's quota.
int default_threads();

namespace detail {

/// The cores that the calling thread, and the threads that it starts, may run on.
int allowed_cores();

/// The tightest quota of the groups that `membership` (the text of /proc/self/cgroup) lists, and of their parents.
double cgroup_quota(const std::string& mount, const std::string& membership);

/// Checks a user's count of threads, in which 0 picks the default.
int resolve_threads(int threads);

}  // namespace detail

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/runtime/cpu_count-inl.hpp"
#endif
