"""Plays a process that is not sdp-net at a listener's abstract name, and prints JSON lines.

Node 20 cannot take such a name, and no Node can make a memfd."""

import array  # send_fds imports it, and the other user may be unable to
import fcntl
import json
import os
import socket
import sys

REGION_SIZE = (32 + 2 * 1024) * (4 << 20)


def say(message):
    print(json.dumps(message), flush=True)


def squat(name):
    """Takes the name, and reports what each visitor sends first."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(name)
    listener.listen()
    say("listening")
    while True:
        with listener.accept()[0] as visitor:
            data, descriptors, _, _ = socket.recv_fds(visitor, 64, 4)
            say({"bytes": len(data), "descriptors": len(descriptors)})


def memory(size=REGION_SIZE, seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL):
    descriptor = os.memfd_create("stranger", os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
    return descriptor


def greet(name):
    """Greets in several ways, and reports those after which the server kept the link."""
    greeting = b"SDPS" + (1).to_bytes(4, sys.byteorder)
    ways = {
        "text": (b"GET / HTTP/1.1\r\n\r\n", []),
        "no memory": (greeting, []),
        "another version": (b"SDPS\xff\xff\xff\xff", [memory()]),
        "too small": (greeting, [memory(size=4096)]),
        "not sealed": (greeting, [memory(seals=0)]),
        "a pipe": (greeting, [os.pipe()[0]]),
        "proper": (greeting, [memory()]),
    }
    kept = []
    for way, (data, descriptors) in ways.items():
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(name)
            link.settimeout(0.5 if way == "proper" else 10)
            try:
                socket.send_fds(link, [data], descriptors)
                link.recv(1)
            except socket.timeout:
                kept.append(way)
            except ConnectionError:
                pass
    say(kept)


action, address, user = sys.argv[1:]
os.setuid(int(user))
{"squat": squat, "greet": greet}[action]("\0sdp-net/" + address)
