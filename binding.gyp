{
  "targets": [
    {
      "target_name": "sdp_net",
      "sources": ["<!@(node native/sources.cjs build/units)"],
      "include_dirs": ["native", "<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": [
        "NAPI_VERSION=8",
        "NODE_ADDON_API_DISABLE_CPP_EXCEPTIONS",
        "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"
      ],
      # g++ takes an included source for a header, and would warn of its anonymous namespace.
      "cflags_cc": ["-std=c++20", "-O2", "-fvisibility=hidden", "-Wno-subobject-linkage", "-Wno-unknown-warning-option"],
      "cflags_cc!": ["-std=gnu++17", "-std=gnu++20"],
      # Never unloaded: an exit handler and buffer finalizers may outlive the worker that loaded it.
      "ldflags": ["-Wl,-z,nodelete"],
      "libraries": ["-ldl"]
    }
  ]
}
