"""activate.py PORT OPTION COMMAND...: runs it with a loopback listener as descriptor 20, as socket activation does."""

import os
import socket
import sys

OPTIONS = {"reuse port": (socket.SO_REUSEPORT, 1), "device": (socket.SO_BINDTODEVICE, b"lo")}

port, option, *command = sys.argv[1:]
listener = socket.socket()
if option in OPTIONS:
    listener.setsockopt(socket.SOL_SOCKET, *OPTIONS[option])
listener.bind(("127.0.0.1", int(port)))
listener.listen()
os.dup2(listener.fileno(), 20)
os.execvp(command[0], command)
