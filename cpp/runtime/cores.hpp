// What the host allows this process.
#pragma once

namespace fishercore {

/// The cores that the CPU quota of a container pays for, rounded up; very many without a quota.
int quota_cores();

}  // namespace fishercore
