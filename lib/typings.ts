// The types of require('sdp-net'). index.ts picks the implementation.
export * from './net/api.js';
export * as default from './net/api.js';
// arethetypeswrong doesn't follow `export *`, and would take the default for the only export.
export { connect } from './net/api.js';
