#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "skipgrad/runtime/cpu_count.hpp"
#include "skipgrad/tensor/platform/system.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad {

namespace detail {

/// The start of a file, or nothing if it cannot be read.
SKIPGRAD_API std::string read_small_file(const std::string& path) {
  std::array<char, 4096> text{};
  std::FILE* file = std::fopen(path.c_str(), "r");
  if (!file) return {};
  const std::size_t size = std::fread(text.data(), 1, text.size(), file);
  std::fclose(file);
  return {text.data(), size};
}

/// The cores' worth of time that a control group's own quota allows, in either version's files.
SKIPGRAD_API double quota_in(const std::string& folder) {
  std::string text = read_small_file(folder + "/cpu.max");
  if (text.empty())
    text = read_small_file(folder + "/cpu.cfs_quota_us") + " " + read_small_file(folder + "/cpu.cfs_period_us");
  char* rest = nullptr;
  const double quota = std::strtod(text.c_str(), &rest);  // "max" and -1 mean no limit
  const double period = std::strtod(rest, nullptr);
  return quota > 0 && period > 0 ? quota / period : std::numeric_limits<double>::infinity();
}

SKIPGRAD_API double cgroup_quota(const std::string& mount, const std::string& membership) {
  double tightest = quota_in(mount);
  for (std::size_t start = 0, end = 0; start < membership.size(); start = end + 1) {
    end = std::min(membership.find('\n', start), membership.size());
    const std::size_t first = membership.find(':', start);
    const std::size_t second = membership.find(':', first + 1);
    if (first >= end || second >= end) continue;
    const std::string controllers = membership.substr(first + 1, second - first - 1);
    if (!controllers.empty() && join({",", controllers, ","}).find(",cpu,") == std::string::npos) continue;
    for (std::string group = membership.substr(second + 1, end - second - 1);; group.resize(group.rfind('/'))) {
      tightest = std::min(tightest, quota_in(join({mount, "/", controllers, group})));
      // Version 1 may mount the controllers under another name than it lists them by.
      for (const char* folder : {"/cpu", "/cpu,cpuacct", "/cpuacct,cpu"}) {
        if (!controllers.empty()) tightest = std::min(tightest, quota_in(join({mount, folder, group})));
      }
      if (group.find('/') == std::string::npos) break;
    }
  }
  return tightest;
}

SKIPGRAD_API int allowed_cores() { return platform::allowed_cores(); }

}  // namespace detail

SKIPGRAD_API int default_threads() {
  double count = detail::allowed_cores();
  if (detail::platform::kHasControlGroups)
    count = std::min(count, detail::cgroup_quota("/sys/fs/cgroup", detail::read_small_file("/proc/self/cgroup")));
  return std::max(1, static_cast<int>(count));
}

namespace detail {

SKIPGRAD_API int resolve_threads(int threads) {
  constexpr int kMostThreads = 1024;
  if (threads < 0 || threads > kMostThreads)
    fail("threads", {threads, " is outside 0 to ", kMostThreads, ". 0 picks the default."});
  return threads == 0 ? default_threads() : threads;
}

}  // namespace detail

}  // namespace skipgrad

SKIPGRAD_END_COLD
