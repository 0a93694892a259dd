// What the SIMD kernels offer. Each instruction set fills one Table from the same source.
//
// This header is compiled with every set of flags, so it holds plain data and no functions: the
// linker would keep one copy of an inline function, perhaps one that the processor cannot run.
#pragma once

#include "fishercore/views.hpp"

namespace fishercore::kernels {

/// Working rows start on a cache line and are padded with zeros to a multiple of this.
constexpr Index kPad = 16;
/// The product takes this much of the depth at a time.
constexpr Index kDepthBlock = 512;
/// The most rows that `multiply` and the mixture kernels take in one call.
constexpr Index kMaxTile = 96;
/// Up to this many components, scoring them all can cost less than screening them.
constexpr Index kFewComponents = 16;
/// A mixture candidate is its row in the tile, shifted by this, plus its component.
constexpr int kRowShift = 24;
constexpr std::int32_t kComponentBits = (1 << kRowShift) - 1;
/// The score of a component that does not exist. No other is under half of this.
constexpr float kNever = -3e38f;
/// Lists of candidates or indices may be overrun by this many elements.
constexpr Index kOverrun = 16;

template <class T>
struct RowsOf {
  T* data;
  Index count;
  Index width;  ///< Padded.
  Index stride;
};
using Rows = RowsOf<float>;
using ConstRows = RowsOf<const float>;

/// Input that will be read next. A kernel fetches it bit by bit while it computes.
struct Upcoming {
  const char* data = nullptr;
  Index bytes = 0;
};

/// One non-zero of a descriptor's code.
struct Code {
  std::int32_t row;
  std::int32_t index;
  float value;
};

/// A Code within the list of its component or atom.
struct Member {
  std::int32_t row;
  float value;
};

/// What the 32-bit slots of a product hold. Pairs of int16 have int32 biases and results.
enum class Arithmetic { float32, int16_pairs };

/// A matrix in the layout of `pack`, with a bias for each of its padded columns.
struct Panels {
  const float* data;
  const float* bias;
  Index depth;
  Index columns;
  Arithmetic arithmetic;
  Index stride;  ///< If not zero, it is not packed: it has a padded row for each step of the depth.
};

/// One stage of matching pursuit, on atoms scaled to unit curvature.
struct Pursuit {
  ConstRows gram;
  int steps;
  std::int32_t first_index;  ///< Added to the index of every code.
};

/// How the supervised code enters the slopes of a hybrid dictionary.
struct Guide {
  Index discriminative;
  Index residual;
  Index coder_column;     ///< Where the products with the coder start.
  Index residual_column;  ///< Where the residual slopes start.
  const float* pull;      ///< lambda over the root of the curvature, for each atom.
};

/// An exact slope is residual . atom, and with a coder also pull * shortfall.
struct ExactSlopes {
  ConstRows atoms;
  const float* pull;     ///< Null without a coder.
  const double* scales;  ///< From the size of a step to the units of the shortfalls.
};

/// The most rows that take turns in a screened pursuit.
constexpr Index kScreenedTurns = 4;

/// Rows whose slopes are known only to within their margins.
struct ScreenedRows {
  Rows residuals;
  Rows shortfalls;  ///< The supervised code less the code so far.
  const float* margins;
};

/// Where a stage of the pursuit writes its steps.
struct StepLists {
  Code* codes;
  Index codes_per_row;
  Index first_row;
  const float* least_gains;  ///< A step whose square, its gain, is no larger has the value 0.
};

/// The length that vectors have before they are rounded to int16. No sum can then overflow.
constexpr float kPairLength = 32000;
/// Keeps the squares of a descriptor from drowning its values in that rounding.
constexpr float kSquareWeight = 0.25f;

/// How descriptors become pairs: y = (x - origin) * stretch, paired with its weighted square or
/// else with its own second half. Both arrays reach a vector past the padded width.
struct Rounding {
  const float* origin;
  const float* stretch;
  Index slots;  ///< What follows them in a row of pairs is not defined.
  bool with_squares;
  float longest_squared;
  const float* squared_lengths;  ///< Of the rows, if y is only a multiple of x; else null.
};

/// A product of pairs times its row's and its column's step, plus the bias, is a score.
struct Steps {
  const float* rows;
  const float* columns;
  const float* biases;
};

/// For each row, the component with the highest bound, a score that it surely has, and a bound on
/// all the others.
struct Leaders {
  std::int32_t* components;
  float* floors;
  float* rivals;
};

/// Which components of a mixture a descriptor keeps.
struct Selection {
  Index top_k;      ///< Zero for no limit.
  float window;     ///< Scores further than this under the best do not matter.
  float sharpness;  ///< Shares are the softmax of the scores times this.
};

/// A mixture's exact score: constant - |(x - mean) * inverse_deviation|^2 / 2.
struct Components {
  const float* constants;
  const float* means;
  const float* inverse_deviations;  ///< Null for a codebook.
  Index stride;
};

/// What a member adds to its block: value times x, x - mean, or the pair z and z^2 - shift.
struct Terms {
  const float* means;               ///< Null for x.
  const float* inverse_deviations;  ///< Null unless for the pair.
  Index stride;
  float shift;
};

/// Members listed block by block. Blocks without members are left untouched.
struct Groups {
  const Member* members;
  const std::int32_t* starts;
  Index count;
};

/// Where a row of SIFT patches finds its cells, which are eight orientations each.
struct Patches {
  const float* cells;
  Index count;
  Index patch_stride;
  Index bin_row_stride;
  Index bin_column_stride;
  const float* bin_weights;  ///< Sixteen.
  bool root;
};

struct Table {
  const char* name;
  Index lanes;
  /// Whether this processor multiplies a pair of int16 in the time of one float.
  bool (*can_fuse_pairs)();

  // rows.hpp. Arrays have one number for each row, unless a size is given.
  void (*read_rows)(const Descriptors& set, Index first, Rows out, float* squared_lengths);
  void (*squared_lengths)(Rows rows, float* out);
  /// origin: rows.width.
  void (*center_rows)(Rows rows, const float* origin);
  /// starts: rows.count + 1, into `codes`.
  void (*subtract_rows)(Rows rows, const Code* codes, const std::int32_t* starts, ConstRows atoms);

  // product.hpp
  void (*transpose_rows)(ConstRows matrix, float* out, Index stride);
  /// out: depth * columns.
  void (*pack)(ConstRows matrix, Index depth, Index columns, float* out);
  /// At most kMaxTile rows. indices: scratch of rows.count * kDepthBlock + kOverrun.
  void (*multiply)(Rows rows, const Panels& panels, Rows out, std::int32_t* indices,
                   Upcoming upcoming);

  // pursuit.hpp
  void (*guide_slopes)(Rows products, const Guide& guide, Rows slopes, Rows codes,
                       float* squared_codes);
  void (*pursue)(const Pursuit& pursuit, Rows slopes, const StepLists& out);
  /// below, above, code: gram.width.
  bool (*descend)(ConstRows gram, int steps, float least_gain, float* below, float* above,
                  float* code);
  /// weights may be null. sums: products.width.
  void (*sum_rectified)(Rows products, const float* weights, float* sums);
  /// values: width, which is padded. out: width + kOverrun.
  Index (*list_positive)(const float* values, Index width, std::int32_t* out);

  // screened_pursuit.hpp
  Index (*count_zeros)(const float* values, Index width);
  /// At most kScreenedTurns rows. candidates: scratch of slopes.width + kOverrun.
  void (*pursue_screened)(const Pursuit& pursuit, Rows slopes, const StepLists& out,
                          const ExactSlopes& exact, const ScreenedRows& rows,
                          std::int32_t* candidates);

  // screen.hpp, for at most kMaxTile rows
  void (*round_rows)(Rows rows, const Rounding& rounding, Rows pairs, float* squared_lengths,
                     float* steps);
  void (*unscale_products)(Rows products, const Steps& steps);
  /// scratch: scores.count * scores.width.
  void (*bound_scores)(Rows scores, const Steps& steps, const Selection& selection, float* scratch,
                       float* cutoffs);
  /// spreads: products.width.
  void (*find_leaders)(Rows products, const Steps& steps, const float* spreads, const Leaders& out);
  /// candidates: scores.count * scores.width + kOverrun. starts: scores.count + 1.
  void (*list_candidates)(Rows scores, Index first_row, const float* thresholds,
                          std::int32_t* candidates, std::int32_t* starts);
  void (*add_tails)(Rows scores, const float* thresholds, const float* bests, float* totals);

  // mixture.hpp, for at most kMaxTile rows
  /// candidates, exact: count + kOverrun.
  void (*rescore)(Rows rows, const Components& components, const std::int32_t* candidates,
                  Index count, float* exact);
  /// starts: rows + 1, into `exact` and `shares`.
  void (*share_out)(const float* exact, const std::int32_t* starts, Index rows,
                    const Selection& selection, float* shares, float* bests, float* cutoffs,
                    float* totals);
  /// shares: a row for each of at most kFewComponents.
  void (*share_among_few)(Rows rows, const Components& components, const Selection& selection,
                          float least_share, Rows shares, float* bests, float* totals,
                          Upcoming upcoming);
  /// x: centers.width. out: count * (count + 1) / 2.
  void (*local_products)(const float* x, ConstRows centers, const std::int32_t* chosen, Index count,
                         float* out);

  // pooling.hpp
  /// started: groups.count. blocks: for each group, one or two terms of rows.width.
  void (*accumulate)(Rows rows, const Groups& groups, const Terms& terms,
                     const std::uint8_t* started, float* blocks);
  /// count is padded.
  void (*add)(const float* values, Index count, float* sums);
  /// Reads up to a vector past `count`, and writes none past it.
  float (*signed_power)(const float* values, Index count, float power, float* out);
  void (*scale)(float* values, Index count, float factor);

  // sift.hpp
  void (*orientation_strip)(Matrix image, Index column, float* planes);
  void (*triangle_filter)(ConstRows rows, Index center, Index radius, float* out);
  void (*describe_patches)(const Patches& patches, float* out);
};

/// The table of the active instruction set.
const Table& active();

}  // namespace fishercore::kernels
