# The fuzz target of the same name uses these too.
add_library(hooked-socket STATIC fake_tcp.cc dialling_stream.cc hooked_socket.cc)
target_link_libraries(hooked-socket PUBLIC memory-fabric)

add_executable(simulate-framed main.cc program.cc)
target_link_libraries(simulate-framed PRIVATE hooked-socket)
set_target_properties(simulate-framed PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)

set_target_properties(hooked-socket simulate-framed PROPERTIES UNITY_BUILD ON)
if(NOT SDP_OPTIMISE)
  target_compile_options(hooked-socket PUBLIC -O1)
endif()
