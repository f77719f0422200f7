# The unit tests run the targets on their seeds. scripts/fuzz links them with libFuzzer.
file(GLOB target_sources CONFIGURE_DEPENDS *.c)
list(FILTER target_sources EXCLUDE REGEX "_test\\.c$")
target_sources(unit_tests PRIVATE ${target_sources})
target_compile_definitions(unit_tests PRIVATE FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/seeds")

if(ROWFOLD_SANITIZE MATCHES fuzzer)
  get_target_property(parser_sources core SOURCES)
  list(FILTER parser_sources INCLUDE REGEX
       "/(base|sched|db|db/binlog|export/(document/value|format|format/parquet|storage))/[^/]+$|/http/range\\.c$")
  add_library(parsers STATIC ${parser_sources})
  target_include_directories(parsers PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(parsers PUBLIC PkgConfig::LIBRARIES PkgConfig::MARIADB Threads::Threads m)

  add_executable(fuzzer ${target_sources})
  # Only the parsers guide the search and count as coverage.
  target_compile_options(fuzzer PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzzer PRIVATE parsers)
  set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
