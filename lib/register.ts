// `node --require sdp-net/register app.js`, or `--import`: puts every socket and server of an unchanged program on SDP.
import { preload } from './load.js';

preload();
