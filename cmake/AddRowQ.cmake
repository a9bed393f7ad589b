# Helpers that every RowQ library, tool and TableGen file is declared with.

include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM
  ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})

# The interpreter must round exactly as its source says, hence no contraction.
add_compile_options(-Wall -Wextra -Wno-unused-parameter -ffp-contract=off)
if(NOT LLVM_ENABLE_RTTI)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()

add_custom_target(RowQIncGen)

# rowq_tablegen(<name> <file.td> "<output> <flag>..."...)
function(rowq_tablegen name source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  foreach(job IN LISTS ARGN)
    separate_arguments(job)
    mlir_tablegen(${job})
  endforeach()
  add_custom_target(${name}IncGen DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(RowQIncGen ${name}IncGen)
endfunction()

# rowq_add_library(<name> <source>... [LINK <library>...])
# Links the shared MLIR and LLVM, so that a process holds one copy of each.
function(rowq_add_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  add_dependencies(${name} RowQIncGen)
  rowq_reuse_headers(${name})
  target_link_libraries(${name} PUBLIC ${ARG_LINK} MLIR LLVM)
endfunction()

# rowq_add_tool(<name> <source>... [LINK <library>...])
function(rowq_add_tool name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  rowq_reuse_headers(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  set_property(GLOBAL APPEND PROPERTY ROWQ_TOOLS ${name})
endfunction()
