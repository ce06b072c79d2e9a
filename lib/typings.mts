// The types of `import net from 'sdp-net'`.
import api from './typings.js';

export * from './net/api.js';
// arethetypeswrong doesn't follow `export *`, and would take the default for the only export.
export { connect } from './net/api.js';
export default api;
