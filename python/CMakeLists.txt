# The native part of the Python package, if Python and nanobind are at hand.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "A wheel needs Python's headers and nanobind")
  endif()
  message(STATUS "Python or nanobind not found: skipping the Python package")
  return()
endif()

# Small calls spend much of their time here, so every build type optimizes it.
add_compile_options(-O2 -frtti)
nanobind_add_module(RowQPython NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN rowq
  native/Arrays.cpp
  native/Calls.cpp
  native/Device.cpp
  native/Eager.cpp
  native/Exit.cpp
  native/Formats.cpp
  native/Module.cpp
  native/Pages.cpp
  native/Scans.cpp
  native/Torch.cpp
  native/Uses.cpp)
target_link_libraries(RowQPython PRIVATE RowQ)
set_target_properties(RowQPython PROPERTIES OUTPUT_NAME _native)

# Beside the sources, so that python/ can be imported as it is. Turn it off in
# a second build tree that should not take the package over.
option(ROWQ_PYTHON_IN_PLACE "Build the Python module into python/rowq" ON)
if(ROWQ_PYTHON_IN_PLACE)
  set_target_properties(RowQPython PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/rowq)
endif()

# The install component Wheel is all that a wheel holds besides Python sources.
set(programs rowq-compile rowq-lsp-server rowq-opt rowq-run)
if(NOT SKBUILD_SCRIPTS_DIR)
  set(SKBUILD_SCRIPTS_DIR bin)
endif()
add_custom_target(RowQWheel DEPENDS RowQPython ${programs})
set_property(GLOBAL APPEND PROPERTY ROWQ_TOOLS RowQPython)
set_target_properties(RowQPython PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS RowQ RowQPython DESTINATION rowq COMPONENT Wheel EXCLUDE_FROM_ALL)
install(TARGETS ${programs} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT Wheel EXCLUDE_FROM_ALL)
