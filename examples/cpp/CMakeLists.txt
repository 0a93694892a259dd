cmake_minimum_required(VERSION 3.21...4.1)
project(encode LANGUAGES CXX)

find_package(fishercore CONFIG REQUIRED)
add_executable(encode encode.cpp)
target_link_libraries(encode PRIVATE fishercore::fishercore)
