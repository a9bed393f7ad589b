find_package(Python COMPONENTS Interpreter)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_program(ROWQ_LIT lit HINTS ${PROJECT_SOURCE_DIR}/.venv/bin ${LLVM_TOOLS_BINARY_DIR})
add_custom_target(check-rowq
  COMMAND ${ROWQ_LIT} --succinct --verbose ${CMAKE_CURRENT_BINARY_DIR}
  COMMENT "Running the RowQ lit tests"
  USES_TERMINAL)
get_property(tools GLOBAL PROPERTY ROWQ_TOOLS)
add_dependencies(check-rowq ${tools})
