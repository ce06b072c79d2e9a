import net, { connect } from 'sdp-net';
import greet from './greet.cjs';

greet({ createServer: net.createServer, connect });
