pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS *_test.c)
add_executable(unit_tests unit.c ${unit_sources})
target_link_libraries(unit_tests PRIVATE core PkgConfig::CUNIT)
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The builder is compiled again with its connection calls renamed to those of the fake. The linker then takes
# these objects instead of the ones in `core`, and all other code keeps the real connection.
set(fake_connection_sources
    export/document/build/fake_connection.c ${PROJECT_SOURCE_DIR}/export/document/build/builder.c
    ${PROJECT_SOURCE_DIR}/export/document/build/window_reader.c)
target_sources(unit_tests PRIVATE ${fake_connection_sources})
foreach(function query query_columns next_row finish_query check_truncation get_column_format
                 get_round_trip_time)
  set_property(SOURCE ${fake_connection_sources} APPEND
               PROPERTY COMPILE_DEFINITIONS connection_${function}=fake_connection_${function})
endforeach()

# Programs that the end-to-end tests, the demo and the benchmarks start.
file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.c)
foreach(source ${tool_sources})
  get_filename_component(tool ${source} NAME_WE)
  add_executable(${tool} ${source})
  target_link_libraries(${tool} PRIVATE core)
  set_target_properties(${tool} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

add_subdirectory(fuzz)

# It is loaded ahead of a sanitizer's runtime, so it must not need one.
add_library(file_faults MODULE tools/preload/file_faults.c)
target_compile_options(file_faults PRIVATE -fno-sanitize=all)
target_link_options(file_faults PRIVATE -fno-sanitize=all)
target_link_libraries(file_faults PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
set_target_properties(file_faults PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
