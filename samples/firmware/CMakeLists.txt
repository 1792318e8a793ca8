# The same program for this machine: cmake -B build && cmake --build build && build/smooth
cmake_minimum_required(VERSION 3.21)
project(smooth C)

find_package(Python3 3.15 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND "${Python3_EXECUTABLE}" -m transpiler cmake OUTPUT_VARIABLE transpiler_module
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include("${transpiler_module}")

add_transpiler_library(mean FROM mean.py PARAMS rounds=true)
add_executable(smooth main.c)
target_link_libraries(smooth PRIVATE mean)
