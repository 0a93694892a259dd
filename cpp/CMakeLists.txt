include(cmake/Dependencies.cmake)
include(cmake/CompileOptions.cmake)
include(cmake/InstructionSets.cmake)

add_library(fishercore STATIC
  kernels/dispatch.cpp
  kernels/packed_matrix.cpp
  kernels/rough_product.cpp
  mixture/assignment.cpp
  mixture/encoders.cpp
  mixture/models.cpp
  mixture/screen.cpp
  moments/outer_products.cpp
  moments/second_order.cpp
  pipeline/cells.cpp
  pipeline/codes.cpp
  pipeline/encoder.cpp
  pipeline/products.cpp
  pipeline/projection.cpp
  pipeline/reading.cpp
  pipeline/rough_layer.cpp
  pipeline/summing.cpp
  pooling/generalized_max.cpp
  pooling/normalise.cpp
  pooling/segment.cpp
  pooling/sums.cpp
  pursuit/active_set.cpp
  pursuit/encoders.cpp
  pursuit/lasso.cpp
  pursuit/learning.cpp
  pursuit/models.cpp
  pursuit/sparse_coding.cpp
  pursuit/supervised.cpp
  runtime/checks.cpp
  runtime/cores.cpp
  runtime/parallel.cpp
  sift/dense_sift.cpp)
add_library(fishercore::fishercore ALIAS fishercore)
fishercore_compile_options(fishercore)
fishercore_add_kernels(fishercore)
target_include_directories(fishercore PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(fishercore PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)
target_compile_definitions(fishercore PRIVATE EIGEN_DONT_PARALLELIZE)
if(OpenMP_CXX_FOUND)
  target_link_libraries(fishercore PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
endif()

if(SKBUILD)
  find_package(pybind11 3 CONFIG REQUIRED)
  # Link-time optimisation could move code between instruction sets, hence NO_EXTRAS.
  pybind11_add_module(_core NO_EXTRAS
    bindings/encoders.cpp
    bindings/interpreter.cpp
    bindings/learning.cpp
    bindings/models.cpp
    bindings/module.cpp
    bindings/views.cpp)
  fishercore_compile_options(_core)
  target_link_libraries(_core PRIVATE fishercore)
  target_compile_definitions(_core PRIVATE FISHERCORE_VERSION="${PROJECT_VERSION}")
  install(TARGETS _core LIBRARY DESTINATION fishercore)
else()
  include(cmake/Install.cmake)
endif()
