# Eigen and xsimd come from the build requirements on PyPI. A plain CMake build may name its own
# copies with Eigen3_DIR and XSIMD_INCLUDE_DIR, and then needs no Python.
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  set(only_hints NO_DEFAULT_PATH) # A system Eigen would hide a missing build requirement.
else()
  find_package(Python QUIET COMPONENTS Interpreter)
endif()

if(Python_Interpreter_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*filter(None, sys.path), sep=';', end='')"
    OUTPUT_VARIABLE python_path)
  list(TRANSFORM python_path APPEND /cmeel.prefix OUTPUT_VARIABLE eigen_hints)
  list(TRANSFORM python_path APPEND /pythran OUTPUT_VARIABLE xsimd_hints)
endif()

find_package(Eigen3 CONFIG REQUIRED HINTS ${eigen_hints} ${only_hints} NO_CMAKE_FIND_ROOT_PATH)
find_path(XSIMD_INCLUDE_DIR xsimd/xsimd.hpp
  HINTS ${xsimd_hints} ${only_hints} NO_CMAKE_FIND_ROOT_PATH REQUIRED)

if(FISHERCORE_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
