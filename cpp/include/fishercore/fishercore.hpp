// The whole public interface.
#pragma once

#include "fishercore/codes.hpp"
#include "fishercore/encoder.hpp"
#include "fishercore/learning.hpp"
#include "fishercore/sift.hpp"
