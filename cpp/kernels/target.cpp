// Compiled once for each instruction set. Everything but the table has internal linkage, and
// nothing here allocates, throws, starts threads or uses a standard container.
#include "kernels/simd/mixture.hpp"
#include "kernels/simd/pooling.hpp"
#include "kernels/simd/product.hpp"
#include "kernels/simd/pursuit.hpp"
#include "kernels/simd/rows.hpp"
#include "kernels/simd/screen.hpp"
#include "kernels/simd/screened_pursuit.hpp"
#include "kernels/simd/sift.hpp"

#define FISHERCORE_QUOTE(word) #word
#define FISHERCORE_NAME(macro) FISHERCORE_QUOTE(macro)

namespace fishercore::kernels {

extern const Table FISHERCORE_TARGET;
const Table FISHERCORE_TARGET = {
    FISHERCORE_NAME(FISHERCORE_TARGET),
    kLanes,
    can_fuse_pairs,
    read_rows,
    squared_lengths,
    center_rows,
    subtract_rows,
    transpose_rows,
    pack,
    multiply,
    guide_slopes,
    pursue,
    descend,
    sum_rectified,
    list_positive,
    count_zeros,
    pursue_screened,
    round_rows,
    unscale_products,
    bound_scores,
    find_leaders,
    list_candidates,
    add_tails,
    rescore,
    share_out,
    share_among_few,
    local_products,
    accumulate,
    add,
    signed_power,
    scale,
    orientation_strip,
    triangle_filter,
    describe_patches,
};

}  // namespace fishercore::kernels
