// scenarios                    lists them
// scenarios NAME tcp|library   runs one, which then requires that transport
#include "scenario.h"

int main(int count, char** arguments) {
  if (count != 3) {
    for (const auto& [name, run] : scenarios()) std::puts(name.c_str());
    return 0;
  }
  closefrom(STDERR_FILENO + 1);
  hasLibrary = std::string(arguments[2]) == "library";
  scenarios().at(arguments[1])();
  return 0;
}
