require('./greet.cjs')(require('node:net'));
