{
  "target_defaults": {
    "include_dirs": ["native"],
    # g++ takes an included source for a header, and would warn of its anonymous namespace.
    "cflags_cc": ["-std=c++20", "-O2", "-flto=auto", "-fno-plt", "-fvisibility=hidden", "-ffunction-sections", "-Wno-subobject-linkage", "-Wno-unknown-warning-option"],
    "cflags_cc!": ["-std=gnu++17", "-std=gnu++20"],
    # Never unloaded: an exit handler and buffer finalizers may outlive the worker that loaded it.
    "ldflags": ["-O2", "-flto=auto", "-Wl,-z,nodelete,--gc-sections"],
    "libraries": ["-ldl"]
  },
  "targets": [
    {
      "target_name": "core",
      "type": "static_library",
      "sources": ["<!@(node native/sources.cjs core build/units)"]
    },
    {
      "target_name": "sdp_net",
      "dependencies": ["core"],
      "sources": ["<!@(node native/sources.cjs addon build/units)"],
      "include_dirs": ["<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": [
        "NAPI_VERSION=8",
        "NODE_ADDON_API_DISABLE_CPP_EXCEPTIONS",
        "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"
      ]
    },
    {
      "target_name": "library",
      "product_name": "libsdp-net",
      # node-gyp names every loadable module *.node.
      "type": "shared_library",
      "dependencies": ["core"],
      "sources": ["<!@(node native/sources.cjs library build/units)"],
      # Some distributions pack this file apart. The addon does without it.
      "conditions": [["'<!(${CXX:-c++} -print-file-name=libstdc++.a)' == 'libstdc++.a'", { "type": "none", "sources/": [["exclude", "."]] }]],
      "ldflags": [
        "-static-libstdc++",
        "-static-libgcc",
        "-Wl,-z,now,-z,defs,--exclude-libs,ALL,--version-script=<(module_root_dir)/native/library/symbols.map"
      ]
    }
  ]
}
