// `import 'sdp-net/register'`, for bundlers. Node has the condition "node-addons", which takes it straight to register.js.
import { createRequire } from 'node:module';
import { importPreload } from './from-esm.js';

export type * from './register.js';

importPreload(createRequire);
