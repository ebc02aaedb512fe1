# Runs PROGRAM, a build of the example, and checks what it prints.
execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
if(NOT printed STREQUAL "Paid 20.\nRefund 500?\nPaid 450.\n")
  message(FATAL_ERROR "The example printed:\n${printed}")
endif()
