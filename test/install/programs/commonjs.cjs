require('./greet.cjs')(require('sdp-net'));
