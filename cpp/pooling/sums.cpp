#include "pooling/sums.hpp"

namespace fishercore {

void Sums::reset(const Owners& owners) {
  owners_ = owners;
  floats_ = owners.floats();
  terms_.resize(owners.count * floats_ + kernels::kPad);  // A block may be read past its end.
  started_.assign(owners.count, 0);
  mass.assign(owners.count, 0.0);
  objective = 0;
  longest = 0;
}

float* Sums::start(Index owner) {
  float* first = terms_.data() + owner * floats_;
  if (!std::exchange(started_[owner], 1)) std::fill_n(first, floats_, 0.0f);
  return first;
}

void Sums::add_members(const Segment& segment) {
  const kernels::Groups groups = segment.groups();
  if (owners_.moments > 0) {
    kernels::active().accumulate(segment.rows, groups, owners_.terms, started_.data(),
                                 terms_.data());
  }
  for (Index owner = 0; owner < groups.count; ++owner) {
    const std::int32_t begin = groups.starts[owner], end = groups.starts[owner + 1];
    if (begin == end) continue;
    started_[owner] = 1;
    if (owners_.mass_is_max) {
      for (std::int32_t i = begin; i < end; ++i) {
        mass[owner] = std::max<double>(mass[owner], groups.members[i].value);
      }
    } else if (owners_.needs_mass) {
      // Two chains halve the wait for each addition.
      double even = 0, odd = (end - begin) % 2 ? groups.members[end - 1].value : 0;
      for (std::int32_t i = begin; i + 1 < end; i += 2) {
        even += groups.members[i].value;
        odd += groups.members[i + 1].value;
      }
      mass[owner] += even + odd;
    }
  }
}

void Sums::add(const Sums& other, Index begin, Index end) {
  if (begin == 0 && end > 0) {
    objective += other.objective;
    longest = std::max(longest, other.longest);
  }
  for (Index owner = begin; owner < end; ++owner) {
    mass[owner] = owners_.mass_is_max ? std::max(mass[owner], other.mass[owner])
                                      : mass[owner] + other.mass[owner];
    if (!other.started_[owner]) continue;
    float* own = terms_.data() + owner * floats_;
    if (std::exchange(started_[owner], 1)) {
      kernels::active().add(other.terms(owner), floats_, own);
    } else {
      std::copy_n(other.terms(owner), floats_, own);
    }
  }
}

void Sums::multiply(double factor) {
  if (factor == 1 || owners_.mass_is_max) return;
  for (Index owner = 0; owner < owners_.count; ++owner) {
    mass[owner] *= factor;
    if (started_[owner]) kernels::active().scale(start(owner), floats_, static_cast<float>(factor));
  }
}

}  // namespace fishercore
