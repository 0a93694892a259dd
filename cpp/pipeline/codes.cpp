#include "pipeline/codes.hpp"

#include <map>
#include <mutex>
#include <numeric>

#include "fishercore/learning.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {

void for_each_segment(const Descriptors& descriptors, const Coding& coding,
                      const Execution& execution, const std::function<void(Segment&)>& use) {
  const SegmentedSet set(descriptors, coding);
  std::vector<float> longest(set.segments() + 1);
  parallel_for(set.segments(), execution, [&](Index i) {
    const Scratch<Segment> segment;
    set.read(i, *segment);
    longest[i] =
        *std::max_element(segment->squared_lengths.begin(), segment->squared_lengths.end());
    coding.code(*segment);
    use(*segment);
  });
  set.check_longest(*std::max_element(longest.begin(), longest.end()));
}

SparseCodes collect_codes(const Descriptors& set, const Coding& coding,
                          const Execution& execution) {
  SparseCodes result{std::vector<std::int64_t>(set.count + 2), {}, {}};
  // Going through the lists of the blocks sorts each row's indices and merges its repeats.
  std::map<Index, std::vector<Code>> codes_from;
  std::mutex mutex;
  for_each_segment(set, coding, execution, [&](Segment& segment) {
    segment.group(coding.owners.count, false);
    segment.merge_repeats();
    std::vector<Code> codes;
    codes.reserve(segment.members.size());
    for (std::int32_t block = 0; block < coding.owners.count; ++block) {
      for (std::int32_t at = segment.starts[block]; at < segment.starts[block + 1]; ++at) {
        const kernels::Member member = segment.members[at];
        codes.push_back({member.row, block, member.value});
        ++result.starts[segment.first + member.row + 2];
      }
    }
    const std::lock_guard<std::mutex> lock(mutex);
    codes_from[segment.first] = std::move(codes);
  });
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  result.indices.resize(result.starts.back());
  result.values.resize(result.starts.back());
  for (const auto& [first, codes] : codes_from) {
    for (const Code& code : codes) {
      const std::int64_t at = result.starts[first + code.row + 1]++;
      result.indices[at] = code.index;
      result.values[at] = code.value;
    }
  }
  result.starts.pop_back();
  return result;
}

void copy_out(Rows rows, Index width, float* out) {
  for (Index i = 0; i < rows.count; ++i) std::copy_n(row(rows, i), width, out + i * width);
}

void read_descriptors(const Descriptors& set, float* out, const Execution& execution) {
  if (set.count == 0) return;
  if (set.width == 0) refuse_set(set.number, "has descriptors of width 0");
  for_each_segment(set, Coding(set.width, 0), execution, [&](Segment& segment) {
    if (out) copy_out(segment.rows, set.width, out + segment.first * set.width);
  });
}

}  // namespace fishercore
