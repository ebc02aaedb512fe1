# Installs the library in BUILD, then builds and runs the example as a project of its own.
set(scratch ${BUILD}/installed)
file(REMOVE_RECURSE ${scratch})

function(cmake)
  execute_process(COMMAND ${CMAKE_COMMAND} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

cmake(--install ${BUILD} --prefix ${scratch}/prefix)
cmake(-S ${CMAKE_CURRENT_LIST_DIR}/../examples -B ${scratch}/build -G ${GENERATOR} -DCMAKE_MAKE_PROGRAM=${MAKE}
  -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_PREFIX_PATH=${scratch}/prefix)
cmake(--build ${scratch}/build)

set(PROGRAM ${scratch}/build/refund)
include(${CMAKE_CURRENT_LIST_DIR}/example.cmake)
