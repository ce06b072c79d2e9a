add_executable(simulate main.cc world.cc actor.cc)
target_link_libraries(simulate PRIVATE memory-fabric)

add_executable(bench-core ${root}/bench/core.cc)
target_link_libraries(bench-core PRIVATE memory-fabric)
