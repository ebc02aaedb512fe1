cmake_minimum_required(VERSION 3.21)
project(agentcore VERSION 0.1.0 LANGUAGES CXX)

# Built as a Python package, the project is the extension module. Built on its own, it is the C++ library.
set(standalone OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(standalone ON)
endif()
option(AGENTCORE_PYTHON "Build the Python extension module" OFF)
option(AGENTCORE_TESTS "Build the tests, the example and the benchmark" ${standalone})
option(AGENTCORE_WERROR "Treat warnings as errors" OFF)
set(AGENTCORE_SANITIZE "" CACHE STRING "What to pass to -fsanitize, such as address")

if(AGENTCORE_SANITIZE)
  add_compile_options(-fsanitize=${AGENTCORE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${AGENTCORE_SANITIZE})
endif()

function(agentcore_warnings target)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion $<$<BOOL:${AGENTCORE_WERROR}>:-Werror>)
  endif()
endfunction()

add_library(kernel STATIC src/graph.cpp src/id.cpp src/schedule.cpp src/splice.cpp
  src/knowledge/base.cpp src/knowledge/ranking.cpp src/knowledge/record.cpp src/knowledge/table.cpp)
add_library(agentcore::kernel ALIAS kernel)
target_compile_features(kernel PUBLIC cxx_std_20)
target_include_directories(kernel PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(kernel PROPERTIES
  OUTPUT_NAME agentcore_kernel POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
agentcore_warnings(kernel)

if(AGENTCORE_PYTHON OR SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 3 CONFIG REQUIRED)
  pybind11_add_module(_kernel
    python/attempt.cpp python/checkpoints.cpp python/configs.cpp python/encoding.cpp python/knowledge.cpp
    python/machine.cpp python/module.cpp python/performing.cpp python/program.cpp python/records.cpp
    python/views.cpp)
  target_link_libraries(_kernel PRIVATE agentcore::kernel)
  # One translation unit reads pybind11 once, which halves the build, and inlines across the step loop.
  set_target_properties(_kernel PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # A step is mostly short calls into CPython, and each would take a second jump.
    target_compile_options(_kernel PRIVATE -fno-plt)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # In a unit this large, GCC's default budget for inlining runs out before the step loop's smallest calls.
    target_compile_options(_kernel PRIVATE $<$<CONFIG:Release>:--param=inline-unit-growth=200>)
  endif()
  agentcore_warnings(_kernel)
  install(TARGETS _kernel DESTINATION agentcore)
endif()

if(NOT SKBUILD)
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(agentcore-config-version.cmake COMPATIBILITY SameMinorVersion)
  install(TARGETS kernel EXPORT agentcore)
  install(DIRECTORY include/ TYPE INCLUDE)
  install(EXPORT agentcore NAMESPACE agentcore:: FILE agentcore-config.cmake DESTINATION lib/cmake/agentcore)
  install(FILES ${PROJECT_BINARY_DIR}/agentcore-config-version.cmake DESTINATION lib/cmake/agentcore)
endif()

if(AGENTCORE_TESTS)
  enable_testing()
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
  add_subdirectory(tests)
  foreach(target kernel_benchmark kernel_tests refund)
    agentcore_warnings(${target})
  endforeach()
endif()
