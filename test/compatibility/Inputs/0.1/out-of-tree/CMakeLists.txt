cmake_minimum_required(VERSION 3.25)
project(use-square LANGUAGES CXX)

find_package(mil-mlir 0.1 REQUIRED)

# The pass, as a plugin for mil-opt.
add_library(use-square SHARED UseSquare.cpp)
target_link_libraries(use-square PUBLIC mil::mil-mlir)

# A program that runs the pass, and then the model.
add_executable(rewrite-and-run Main.cpp)
target_link_libraries(rewrite-and-run PRIVATE use-square)
