add_executable(floor floor.c)
target_link_libraries(floor PRIVATE PkgConfig::MARIADB Threads::Threads)
set_target_properties(floor PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(feed_load feed_load.c)
target_link_libraries(feed_load PRIVATE PkgConfig::LIBRARIES PkgConfig::MARIADB Threads::Threads)
set_target_properties(feed_load PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(transport_load transport_load.c)
target_link_libraries(transport_load PRIVATE core)
set_target_properties(transport_load PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
