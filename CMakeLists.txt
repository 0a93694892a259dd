cmake_minimum_required(VERSION 3.21...4.1)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(fishercore VERSION ${version} LANGUAGES CXX)

option(FISHERCORE_OPENMP "Use OpenMP where the compiler has it" ON)
option(FISHERCORE_WERROR "Treat warnings as errors" OFF)
option(FISHERCORE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_subdirectory(cpp)
