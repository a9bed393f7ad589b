# Build with: cmake -S . -B build -DCMAKE_PREFIX_PATH=<where RowQ is installed>
cmake_minimum_required(VERSION 3.20)
project(HostCompiler LANGUAGES C CXX)

find_package(RowQ 0.1 REQUIRED CONFIG)

add_executable(host-compiler host-compiler.cpp)
target_link_libraries(host-compiler PRIVATE RowQCompiler)
