export * from './api.js';
export * as default from './api.js';
// arethetypeswrong doesn't follow `export *`, and would take the default for the only export.
export { connect } from './api.js';

// The lines above give the types. The value is a plain object, as node:net's is, whose members a mock or a
// tracer can replace.
module.exports = { ...require('./api.js') };
