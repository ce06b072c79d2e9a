import { type Api, loadApi } from './load.js';

// A plain object, as node:net's is, whose members a mock or a tracer can replace.
const api: Api = { ...loadApi() };

// Tools that read exports without running the code must find those of typings.ts.
export default api;
export const { connect } = api;
module.exports = api;
