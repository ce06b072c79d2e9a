#pragma once

#include "fuzz/input.h"
#include "support/program.h"

namespace sdp::testing {

// Does one of the things that a program may do. Each target has its own way to `write`.
template <typename Write>
void actAsProgram(Input& input, Program& program, Write write) {
  switch (input.take() % 8) {
    case 0: program.paused = true; break;
    case 1: program.resume(); break;
    case 2: program.end(); break;
    case 3: program.close(); break;
    case 4: program.abort(); break;
    default: write();
  }
}

}  // namespace sdp::testing
