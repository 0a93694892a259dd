#include "pooling/segment.hpp"

namespace fishercore {

void Segment::group(Index blocks, bool times_weights) {
  // A counting sort, which keeps the order within each block.
  if (!weights.empty()) {
    for (Code& code : codes) {
      const float weight = weights[code.row];
      if (times_weights || weight == 0) code.value *= weight;
    }
  }
  starts.assign(blocks + 2, 0);
  for (const Code& code : codes) starts[code.index + 2] += code.value != 0;
  for (Index block = 0; block < blocks; ++block) starts[block + 2] += starts[block + 1];
  members.resize(starts.back());
  for (const Code& code : codes) {
    if (code.value != 0) members[starts[code.index + 1]++] = {code.row, code.value};
  }
  starts.pop_back();
}

void Segment::merge_repeats() {
  std::int32_t kept = 0, next = 0;
  for (std::size_t block = 1; block < starts.size(); ++block) {
    while (next < starts[block]) {
      kernels::Member member = members[next++];
      while (next < starts[block] && members[next].row == member.row) {
        member.value += members[next++].value;
      }
      if (member.value != 0) members[kept++] = member;
    }
    starts[block] = kept;
  }
  members.resize(kept);
}

}  // namespace fishercore
