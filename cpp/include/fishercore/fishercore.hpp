// The whole public interface.
#pragma once

#include "fishercore/codes.hpp"
#include "fishercore/encoder.hpp"
#include "fishercore/errors.hpp"
#include "fishercore/learning.hpp"
#include "fishercore/products.hpp"
#include "fishercore/rough_layer.hpp"
#include "fishercore/sift.hpp"
