# The addon and the library through cmake-js. binding.gyp builds the same sources through node-gyp.
cmake_minimum_required(VERSION 3.15)
project(sdp_net CXX)

function(ask_node variable)
  execute_process(COMMAND node ${ARGN} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
                  OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "\n" ";" output "${output}")
  set(${variable} ${output} PARENT_SCOPE)
endfunction()

# The glob only makes a build notice that the list has changed.
file(GLOB_RECURSE watched CONFIGURE_DEPENDS native/*.cc)
foreach(part core addon library)
  ask_node(${part}_sources native/sources.cjs ${part} ${CMAKE_BINARY_DIR}/units)
endforeach()
# cmake-js finds either napi.h or uv.h, never both.
ask_node(node_headers -p "path.resolve(process.execPath, '../../include/node')")
ask_node(addon_api_headers -p "path.resolve(require('node-addon-api').include_dir)")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include_directories(native)
add_compile_options(-Wall -Wextra -fno-exceptions -fno-rtti -ffunction-sections
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
add_link_options(-Wl,-z,nodelete,--gc-sections)
link_libraries(${CMAKE_DL_LIBS})

add_library(core STATIC ${core_sources})

add_library(sdp_net MODULE ${addon_sources})
set_target_properties(sdp_net PROPERTIES PREFIX "" SUFFIX ".node")
target_include_directories(sdp_net SYSTEM PRIVATE ${node_headers} ${addon_api_headers})
target_compile_definitions(sdp_net PRIVATE NAPI_VERSION=8 NODE_ADDON_API_DISABLE_CPP_EXCEPTIONS
                           NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_link_libraries(sdp_net PRIVATE core)

add_library(sdp-net MODULE ${library_sources})
target_link_options(sdp-net PRIVATE -static-libstdc++ -static-libgcc -Wl,-z,now,--exclude-libs,ALL
                    -Wl,--version-script=${CMAKE_SOURCE_DIR}/native/library/symbols.map)
target_link_libraries(sdp-net PRIVATE core)
