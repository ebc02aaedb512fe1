find_package(Threads REQUIRED)

set(suites edit id knowledge resume schedule splice state step threads)
list(TRANSFORM suites APPEND _test.cpp OUTPUT_VARIABLE sources)
add_executable(kernel_tests check.cpp ${sources})
target_link_libraries(kernel_tests PRIVATE agentcore::kernel Threads::Threads)
# The kernel is mostly templates, and one translation unit instantiates them once.
set_target_properties(kernel_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Older sanitizer runtimes can't start where Linux randomizes more than 28 address bits. `setarch -R` turns
# that off for one process. Some containers forbid it, so try it first. If ThreadSanitizer then reports
# an unexpected memory mapping, set the sysctl vm.mmap_rnd_bits to 28.
if(AGENTCORE_SANITIZE)
  execute_process(COMMAND setarch -R true RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    set(launcher setarch -R)
  endif()
endif()

foreach(suite IN LISTS suites)
  add_test(NAME ${suite} COMMAND ${launcher} $<TARGET_FILE:kernel_tests> ${suite}_test.cpp)
endforeach()
add_test(NAME benchmark COMMAND ${launcher} $<TARGET_FILE:kernel_benchmark> 1000)
add_test(NAME example COMMAND ${CMAKE_COMMAND} "-DPROGRAM=${launcher};$<TARGET_FILE:refund>"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/example.cmake)

# A sanitized library links only into sanitized programs.
if(NOT AGENTCORE_SANITIZE)
  add_test(NAME installed COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} "-DGENERATOR=${CMAKE_GENERATOR}"
    -DMAKE=${CMAKE_MAKE_PROGRAM} -DCOMPILER=${CMAKE_CXX_COMPILER} -P ${CMAKE_CURRENT_SOURCE_DIR}/installed.cmake)
endif()
