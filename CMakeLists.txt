cmake_minimum_required(VERSION 4.4)
project(rowfold VERSION 0.2.0 LANGUAGES C)

if(NOT (CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 16) AND
   NOT (CMAKE_C_COMPILER_ID STREQUAL "Clang" AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR "rowfold is written in C23 and needs GCC 16 or clang 22, but ${CMAKE_C_COMPILER} is "
                      "${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}. Set CC, or see docs/install.md.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

option(ROWFOLD_WERROR "Treat warnings as errors" OFF)
option(ROWFOLD_TESTS "Build the tests and benchmarks" ON)
set(ROWFOLD_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

add_compile_definitions(_GNU_SOURCE ROWFOLD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wmissing-prototypes
                    -fstack-protector-strong $<$<BOOL:${ROWFOLD_WERROR}>:-Werror>)
# GCC 16.2 miscompiles `f(MAX(x, 1000))` at -O2 when it knows the range and the bits of `x` from the callers:
# it ignores that call when it propagates constants into `f`. That set the binlog heartbeat interval to 0.
add_compile_options("$<$<C_COMPILER_ID:GNU>:-fno-ipa-vrp;-fno-ipa-bit-cp>")
if(ROWFOLD_SANITIZE)
  add_compile_options(-fsanitize=${ROWFOLD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ROWFOLD_SANITIZE})
endif()

if(NOT ROWFOLD_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  # The per-row path crosses translation units.
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MARIADB REQUIRED IMPORTED_TARGET libmariadb)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
                  glib-2.0>=2.70 jansson libcrypto libcurl libisal libmicrohttpd libxxhash libzstd rdkafka
                  snappy sqlite3 yaml-0.1 zlib)

if(ROWFOLD_SANITIZE MATCHES thread)
  # Every executable that links librdkafka gets the C11 thread functions that ThreadSanitizer lacks.
  add_library(c11_threads OBJECT tests/thread_sanitizer/c11_threads.c)
  target_link_libraries(PkgConfig::LIBRARIES INTERFACE c11_threads $<TARGET_OBJECTS:c11_threads>)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS base/*.c sched/*.c config/*.c db/*.c cache/*.c export/*.c
     http/*.c)
add_library(core STATIC ${core_sources})
target_include_directories(core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(core PUBLIC PkgConfig::LIBRARIES PkgConfig::MARIADB Threads::Threads m)

file(GLOB command_sources CONFIGURE_DEPENDS cmd/*.c)
list(FILTER command_sources EXCLUDE REGEX "/main\\.c$")
add_library(commands STATIC ${command_sources})
target_link_libraries(commands PUBLIC core)
add_executable(rowfold cmd/main.c)
target_link_libraries(rowfold PRIVATE commands)

add_subdirectory(packaging)

if(ROWFOLD_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
