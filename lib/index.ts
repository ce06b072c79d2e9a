export * from './api.js';
export * as default from './api.js';

// The lines above give the types. The value is a plain object, as node:net's is, whose members a mock or a
// tracer can replace.
module.exports = { ...require('./api.js') };
