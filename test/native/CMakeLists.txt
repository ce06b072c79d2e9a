# The native tests, which need no Node headers. Built outside build/, because node-gyp wipes that:
#
#   cmake -S test/native -B .cache/native -G Ninja [-DSDP_SANITIZE=address,undefined]
#   cmake --build .cache/native && .cache/native/native-tests
cmake_minimum_required(VERSION 3.20)
project(sdp-native-tests CXX)

set(SDP_SANITIZE "" CACHE STRING "What -fsanitize gets, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -g1)
if(SDP_SANITIZE)
  add_compile_options(-fsanitize=${SDP_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SDP_SANITIZE})
endif()

find_package(doctest REQUIRED)
find_package(Threads REQUIRED)
get_filename_component(root ../.. ABSOLUTE)

# The glob only makes a build notice that the list has changed.
file(GLOB_RECURSE watched CONFIGURE_DEPENDS ${root}/native/*.cc)
execute_process(COMMAND node ${root}/native/sources.cjs core OUTPUT_VARIABLE sources COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" sources "${sources}")
list(FILTER sources EXCLUDE REGEX "^native/hooks/")
list(TRANSFORM sources PREPEND ${root}/)

# Most of the compiler's time goes on the standard headers, so a directory's files are compiled as one.
function(join_by_directory target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

add_library(sdp STATIC ${sources})
join_by_directory(sdp ${sources})
target_include_directories(sdp PUBLIC ${root}/native)
target_compile_options(sdp PRIVATE -O1 -fno-exceptions $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage> PUBLIC -fno-rtti)
target_link_libraries(sdp PUBLIC ${CMAKE_DL_LIBS} Threads::Threads)

file(GLOB tests CONFIGURE_DEPENDS unit/*.cc contract/*.cc)
add_executable(native-tests main.cc ${tests})
join_by_directory(native-tests ${tests})
target_compile_definitions(native-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(native-tests PRIVATE memory-fabric doctest::doctest)
add_subdirectory(support)
add_subdirectory(fuzz)
add_subdirectory(sim)
