add_executable(simulate main.cc world.cc process.cc actor.cc outages.cc)
set_target_properties(simulate PROPERTIES UNITY_BUILD ON)
target_link_libraries(simulate PRIVATE memory-fabric)

add_executable(bench-core ${root}/bench/core.cc)
target_link_libraries(bench-core PRIVATE memory-fabric)

add_executable(simulate-join join/main.cc join/program.cc)
set_target_properties(simulate-join PROPERTIES UNITY_BUILD ON)
if(NOT SDP_OPTIMISE AND NOT SDP_SANITIZE)
  target_compile_options(simulate-join PRIVATE -O1)
endif()
target_include_directories(simulate-join PRIVATE ..)
target_link_libraries(simulate-join PRIVATE sdp)

add_subdirectory(framed)
