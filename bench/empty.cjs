// What start-up.mjs preloads in place of sdp-net.
