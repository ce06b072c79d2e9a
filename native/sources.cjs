// The addon's one list of sources, printed for binding.gyp and CMakeLists.txt: every .cc file below here.
const { readdirSync } = require('node:fs');

for (const file of readdirSync(__dirname, { recursive: true }).sort()) {
  if (file.endsWith('.cc')) console.log(`native/${file}`);
}
