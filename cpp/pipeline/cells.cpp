// Pools one set into the cells of several grids (Lazebnik, Schmid and Ponce, "Beyond Bags of
// Features").
//
// The lines of all the grids cut the image into regions. Each region is coded and summed once, and
// a cell adds the sums of its regions.
#include <cmath>

#include "pipeline/plan.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {
namespace {

constexpr Index kMostCells = 1024;

/// The strips that the lines of the grids leave along one axis.
class Strips {
 public:
  Strips(const std::vector<Grid>& grids, Index Grid::* cells) {
    for (const Grid& grid : grids) {
      for (Index i = 1; i < grid.*cells; ++i) lines_.push_back(line(i, grid.*cells));
    }
    std::sort(lines_.begin(), lines_.end());
    lines_.erase(std::unique(lines_.begin(), lines_.end()), lines_.end());
  }
  Index count() const { return static_cast<Index>(lines_.size()) + 1; }
  Index at(double place) const {
    Index strip = 0;
    for (const double line : lines_) strip += place >= line;
    return strip;
  }
  /// The first strip of cell `i` of `cells`; for i = cells, the end.
  Index first_of(Index i, Index cells) const { return i == cells ? count() : at(line(i, cells)); }

 private:
  static double line(Index i, Index cells) {
    return static_cast<double>(i) / static_cast<double>(cells);
  }
  std::vector<double> lines_;
};

/// Some of the descriptors of a set.
struct Subset {
  std::vector<std::int64_t> rows;
  std::vector<double> weights;

  void add(const Descriptors& set, Index i) {
    rows.push_back(set.pick ? set.pick[i] : i);
    if (set.weights) weights.push_back(set.weights[i]);
  }
  void add(const Subset& other) {
    rows.insert(rows.end(), other.rows.begin(), other.rows.end());
    weights.insert(weights.end(), other.weights.begin(), other.weights.end());
  }
  SegmentedSet of(Descriptors set, const Coding& coding) const {
    set.count = static_cast<Index>(rows.size());
    set.pick = rows.data();
    set.weights = set.weights ? weights.data() : nullptr;
    return {set, coding};
  }
};

struct Region : Subset {
  Sums sums;          ///< In the whole set's unit of weight,
  double weight = 0;  ///< as is this total.
  double count = 0;
};

/// The numbers of each cell's regions.
std::vector<std::vector<Index>> list_cells(const std::vector<Grid>& grids, const Strips& across,
                                           const Strips& down) {
  std::vector<std::vector<Index>> cells;
  for (const auto [rows, columns] : grids) {
    for (Index cell = 0; cell < rows * columns; ++cell) {
      const Index i = cell / columns, j = cell % columns;
      cells.emplace_back();
      for (Index y = down.first_of(i, rows); y < down.first_of(i + 1, rows); ++y) {
        for (Index x = across.first_of(j, columns); x < across.first_of(j + 1, columns); ++x) {
          cells.back().push_back(y * across.count() + x);
        }
      }
    }
  }
  return cells;
}

}  // namespace

void Encoder::Plan::encode_cells(const Descriptors& set, float* out,
                                 const Execution& execution) const {
  if (set.count > 0 && !set.places) refuse_set(set.number, "has no positions, which cells need");
  const Strips across(grids, &Grid::columns), down(grids, &Grid::rows);
  const Scratch<std::vector<Region>> scratch;
  std::vector<Region>& regions = *scratch;
  regions.resize(across.count() * down.count());
  for (Region& region : regions) region.rows.clear(), region.weights.clear();
  for (Index i = 0; i < set.count; ++i) {
    regions[down.at(set.places[2 * i + 1]) * across.count() + across.at(set.places[2 * i])].add(set,
                                                                                                i);
  }

  const double unit = SegmentedSet(set, *coding).weight_unit();
  parallel_for(ridge > 0 ? 0 : static_cast<Index>(regions.size()), execution, [&](Index i) {
    Region& region = regions[i];
    const SegmentedSet part = region.of(set, *coding);
    sum_set(part, *coding, region.sums, Execution{1});
    region.sums.multiply(part.weight_unit() / unit);
    region.count = static_cast<double>(part.weighted_count());
    region.weight = region.count * part.weight_unit() / unit;
  });

  const auto cells = list_cells(grids, across, down);
  const Index size = layout.size();
  std::atomic<int> filled{0};
  parallel_for(static_cast<Index>(cells.size()), execution, [&](Index cell) {
    if (ridge > 0) {  // Generalized max pooling has no sums to share.
      Subset members;
      for (const Index i : cells[cell]) members.add(regions[i]);
      filled += encode(members.of(set, *coding), out + cell * size, Execution{1});
      return;
    }
    const Scratch<Sums> sums;
    sums->reset(coding->owners);
    double count = 0, weight = 0;
    for (const Index i : cells[cell]) {
      sums->add(regions[i].sums, 0, coding->owners.count);
      count += regions[i].count;
      weight += regions[i].weight;
    }
    if (weight > 0) sums->multiply(count / weight);
    filled += write(*sums, count, set.number, out + cell * size, Execution{1});
  });
  if (normalisation.l2 && filled > 1) {
    kernels::active().scale(out, static_cast<Index>(cells.size()) * size,
                            1 / std::sqrt(static_cast<float>(filled)));
  }
}

Encoder Encoder::in_cells(std::vector<Grid> grids) const {
  Index cells = 0;
  for (const Grid& grid : grids) {
    if (grid.rows < 1 || grid.columns < 1) refuse("a grid needs at least one row and one column");
    cells += std::min(grid.rows, 2 * kMostCells) * std::min(grid.columns, 2 * kMostCells);
  }
  if (cells < 1 || cells > kMostCells) refuse("the grids must have 1 to ", kMostCells, " cells");
  Plan plan = *plan_;
  plan.grids = std::move(grids);
  return Encoder(std::make_shared<const Plan>(std::move(plan)));
}

}  // namespace fishercore
