# The in-memory fabric.
option(SDP_OPTIMISE "Compile as the addon is, for long simulations and the benchmark" OFF)

file(GLOB sources CONFIGURE_DEPENDS memory_*.cc)
add_library(memory-fabric STATIC ${sources})
join_by_directory(memory-fabric ${sources})
target_include_directories(memory-fabric PUBLIC ..)
target_link_libraries(memory-fabric PUBLIC sdp)
target_compile_options(memory-fabric PRIVATE -O1)

if(SDP_OPTIMISE)
  target_compile_options(sdp PUBLIC -O2)
endif()
