#include "runtime/cores.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>

namespace fishercore {
namespace {

constexpr double kUnlimited = 1 << 20;

/// Control groups of version 2 keep "quota period" in one file, and of version 1 in two.
double quota_in(const std::string& group) {
  double quota = 0, period = 0;
  if (!(std::ifstream("/sys/fs/cgroup" + group + "/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kUnlimited;
}

int read_quota() {
  double cores = quota_in("");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.rfind("0::", 0) != 0 && line.find(":cpu,") == line.npos &&
        line.find(":cpu:") == line.npos) {
      continue;
    }
    // Every group above this one limits it too.
    for (std::string group = line.substr(std::min(line.find('/'), line.size())); !group.empty();
         group.erase(group.rfind('/'))) {
      cores = std::min(cores, quota_in(group));
    }
  }
  return static_cast<int>(std::ceil(cores));
}

}  // namespace

int quota_cores() {
  static const int cores = read_quota();
  return cores;
}

}  // namespace fishercore
