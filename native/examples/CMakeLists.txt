# This is also a whole project: copy the folder to start one of your own.
cmake_minimum_required(VERSION 3.21)
project(refund LANGUAGES CXX)

if(NOT TARGET agentcore::kernel)
  find_package(agentcore 0.1 REQUIRED)
endif()

add_executable(refund refund.cpp)
target_link_libraries(refund PRIVATE agentcore::kernel)
