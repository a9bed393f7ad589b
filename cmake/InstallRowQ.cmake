# The install rules, in three components:
#   Tools        the programs
#   Runtime      the shared library behind the C API
#   Development  headers, TableGen files, static libraries, the plugin and find_package(RowQ)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Sets <result> to the targets of the given types in <directory> and below.
function(rowq_find_targets result directory)
  set(found)
  get_property(targets DIRECTORY ${directory} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type IN_LIST ARGN)
      list(APPEND found ${target})
    endif()
  endforeach()
  get_property(children DIRECTORY ${directory} PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    rowq_find_targets(below ${child} ${ARGN})
    list(APPEND found ${below})
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

rowq_find_targets(libraries ${PROJECT_SOURCE_DIR}/lib STATIC_LIBRARY SHARED_LIBRARY)
rowq_find_targets(programs ${PROJECT_SOURCE_DIR}/tools EXECUTABLE)
rowq_find_targets(plugins ${PROJECT_SOURCE_DIR}/tools MODULE_LIBRARY)

# LLVM and MLIR stay where the build found them, unless the caller says where they will be.
if(NOT CMAKE_INSTALL_RPATH)
  set_target_properties(${libraries} ${programs} ${plugins} PROPERTIES
    INSTALL_RPATH_USE_LINK_PATH ON)
endif()

install(TARGETS ${programs} COMPONENT Tools)
install(TARGETS ${plugins} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT Development)
install(TARGETS ${libraries} EXPORT RowQTargets
  ARCHIVE COMPONENT Development
  LIBRARY COMPONENT Runtime
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${PROJECT_BINARY_DIR}/include/
  TYPE INCLUDE COMPONENT Development
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/rowq)
configure_package_config_file(cmake/RowQConfig.cmake.in RowQConfig.cmake
  INSTALL_DESTINATION ${package} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(RowQConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT RowQTargets DESTINATION ${package} COMPONENT Development)
install(FILES ${PROJECT_BINARY_DIR}/RowQConfig.cmake ${PROJECT_BINARY_DIR}/RowQConfigVersion.cmake
  DESTINATION ${package} COMPONENT Development)

# A test installs all of it.
set_property(GLOBAL APPEND PROPERTY ROWQ_TOOLS ${libraries})
