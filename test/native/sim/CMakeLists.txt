add_executable(simulate main.cc world.cc process.cc actor.cc outages.cc)
set_target_properties(simulate PROPERTIES UNITY_BUILD ON)
target_link_libraries(simulate PRIVATE memory-fabric)

add_executable(bench-core ${root}/bench/core.cc)
target_link_libraries(bench-core PRIVATE memory-fabric)
