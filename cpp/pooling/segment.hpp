// A segment is a run of a set's descriptors that one thread takes from input to sums.
#pragma once

#include <limits>

#include "kernels/packed_matrix.hpp"
#include "runtime/checks.hpp"

namespace fishercore {

class Sums;

struct Segment {
  Index first = 0;  ///< Within the set.
  Rows rows{};      ///< The descriptors as padded floats. A coder may leave residuals here.
  Buffer<float> squared_lengths;
  Buffer<float> weights;  ///< Empty if the set has none.
  Buffer<Code> codes;     ///< Zeros are allowed, and so are repeats if the rows are in order.
  double objective = 0;

  /// Lists the codes block by block, without zeros.
  void group(Index blocks, bool times_weights);
  /// Sums the members that a row has in the same block.
  void merge_repeats();
  kernels::Groups groups() const {
    return {members.data(), starts.data(), static_cast<Index>(starts.size()) - 1};
  }

  Buffer<kernels::Member> members;
  Buffer<std::int32_t> starts;
  Buffer<float> storage;
};

/// What differs between encoders: the code of a descriptor, and the term that it adds to a block.
class Coder {
 public:
  /// For descriptors of `width`, scored against `blocks` components or atoms.
  Coder(Index width, Index blocks) : width(width), blocks(blocks), row_width(width) {}
  virtual ~Coder() = default;

  /// Fills segment.codes.
  virtual void code(Segment&) const {}
  /// Codes a segment and adds it to the sums.
  virtual void pool(Segment& segment, Sums& sums) const;

  Index block_floats() const { return moments * padded(row_width); }

  Index width;
  Index blocks;
  Index row_width;    ///< A coder may append columns to the descriptors.
  Index moments = 1;  ///< Terms in a block: none, one, or the pair of a Gaussian.
  kernels::Terms terms{};
  bool needs_mass = true;  ///< Whether the sums of the codes themselves are used.
  double max_length = kMaxLength;
  double min_length = 0;  ///< For the longest descriptor of a set that is not all zeros.
};

/// A set, checked against a coder and cut into segments. The cuts depend on the sizes alone, which
/// fixes the order of every sum whatever the number of threads.
class SegmentedSet {
 public:
  SegmentedSet(const Descriptors& set, const Coder& coder);

  Index segments() const { return ceil_div(set_.count, segment_rows_); }
  Index number() const { return set_.number; }
  /// The descriptors of positive weight, and the mean of those weights, which segments divide out.
  Index weighted_count() const { return weighted_count_; }
  double weight_unit() const { return weight_unit_; }

  void read(Index index, Segment& segment) const;
  /// Refuses a set whose longest descriptor, though not zero, is too short for the coder.
  void check_longest(float squared_length) const;

 private:
  void measure_weights();
  [[noreturn]] void refuse_row(const Segment& segment, Index i) const;

  Descriptors set_;
  const Coder* coder_;
  Index segment_rows_;
  Index weighted_count_;
  double weight_unit_ = 1;
};

}  // namespace fishercore
