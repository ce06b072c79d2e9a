# Without SDP_LIBFUZZER, each target only replays a corpus. ../run has the commands.
option(SDP_LIBFUZZER "Link the fuzz targets with libFuzzer" OFF)

add_library(wrapped-system-calls OBJECT system_calls.cc)
target_link_libraries(wrapped-system-calls PUBLIC memory-fabric)
foreach(call socketpair send sendmsg recvmsg memfd_create ftruncate madvise mmap munmap epoll_ctl close)
  target_link_options(wrapped-system-calls INTERFACE LINKER:--wrap=${call})
endforeach()

add_library(fake-kernel OBJECT kernel/fake_kernel.cc kernel/fake_calls.cc)
target_link_libraries(fake-kernel PUBLIC memory-fabric)
file(READ kernel/fake_calls.cc text)
string(REGEX MATCHALL "\nFAKE[^{]+" definitions "${text}")
foreach(definition IN LISTS definitions)
  string(REGEX MATCH "([A-Za-z0-9_]+),[ \n]+\\(" name "${definition}")
  target_link_options(fake-kernel INTERFACE LINKER:--wrap=${CMAKE_MATCH_1})
endforeach()

if(SDP_LIBFUZZER)
  # Only the product's edges guide the search. The targets build their messages field by field, so they have no
  # use for the tracing of comparisons that -fsanitize=fuzzer-no-link would add, at a third of all their time.
  # A function that is inlined needs no ASan frame of its own.
  target_compile_options(sdp PUBLIC -O2 PRIVATE -mllvm=-inline-threshold=1500
                         -fsanitize-coverage=inline-8bit-counters,pc-table
                         -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/unreached.txt)
  # The tests' own code is not what is being checked. `run sanitized` replays the corpora with these on.
  target_compile_options(memory-fabric PUBLIC -mllvm=-asan-stack=0 PRIVATE -fno-sanitize=undefined)
  target_link_options(sdp INTERFACE -fsanitize=fuzzer)
  add_library(fuzz-main INTERFACE)
else()
  add_library(fuzz-main STATIC replay.cc)
  target_link_libraries(fuzz-main PRIVATE memory-fabric)
  add_executable(shm-sweep shm_sweep.cc)
  target_link_libraries(shm-sweep PRIVATE wrapped-system-calls)
endif()

foreach(target hello connection resume framed shm_link meeting)
  add_executable(fuzz-${target} ${target}.cc)
  target_link_libraries(fuzz-${target} PRIVATE fuzz-main memory-fabric)
endforeach()
target_link_libraries(fuzz-shm_link PRIVATE fake-kernel)
target_link_libraries(fuzz-meeting PRIVATE fake-kernel)
target_link_libraries(fuzz-framed PRIVATE hooked-socket)
