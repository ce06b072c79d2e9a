# The addon through cmake-js. binding.gyp builds the same sources through node-gyp.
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
ask_node(sources native/sources.cjs ${CMAKE_BINARY_DIR}/units)
# cmake-js finds either napi.h or uv.h, never both.
ask_node(node_headers -p "path.resolve(process.execPath, '../../include/node')")
ask_node(addon_api_headers -p "path.resolve(require('node-addon-api').include_dir)")

add_library(sdp_net MODULE ${sources})
set_target_properties(sdp_net PROPERTIES PREFIX "" SUFFIX ".node" CXX_STANDARD 20 CXX_EXTENSIONS OFF
                      CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS ON)
target_include_directories(sdp_net PRIVATE native)
target_include_directories(sdp_net SYSTEM PRIVATE ${node_headers} ${addon_api_headers})
target_compile_definitions(sdp_net PRIVATE NAPI_VERSION=8 NODE_ADDON_API_DISABLE_CPP_EXCEPTIONS
                           NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_compile_options(sdp_net PRIVATE -Wall -Wextra -fno-exceptions -fno-rtti
                       $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_options(sdp_net PRIVATE -Wl,-z,nodelete)
target_link_libraries(sdp_net PRIVATE ${CMAKE_DL_LIBS})
