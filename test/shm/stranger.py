"""stranger.py USER: a mock peer that speaks native/fabric/shm/control.h by hand, which Node can't.

Each line of input is a JSON list of a method of Stranger and its arguments, and is answered by the result."""

import array  # send_fds imports it, and the other user may be unable to
import contextlib
import fcntl
import json
import os
import socket
import struct
import sys

HOST = b"127.0.0.1"
MAGIC = 0x32504453
MESSAGE = struct.Struct("=IBBHIIQQ200s")
TYPES = ["claim", "refusal", "link", "open", "accept", "reject"]
OFFERING_HOP_LIMIT = 200
SEGMENT_SIZE = 320 << 10
F_SEAL_FUTURE_WRITE = 0x10
SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL | F_SEAL_FUTURE_WRITE
# Seven buffers of 2064 bytes, as native/sdp/hello.cc encodes that.
HELLO = struct.pack("!BBHI8xBBBBII4x", 0, 0, 7, 32, 0x22, 0x40, 0, 1, 2064, 2064)


def listen_on(name, kind):
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.bind("\0sdp-net/2/" + name)
    listener.listen()
    return listener


def segment(size=SEGMENT_SIZE, seals=SEALS):
    descriptor = os.memfd_create("stranger", os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
    return descriptor


MEMORIES = {
    "sound": segment,
    "very large": lambda: segment(size=SEGMENT_SIZE << 5),
    "too small": lambda: segment(size=4096),
    "not sealed": lambda: segment(seals=0),
    "still writable": lambda: segment(seals=SEALS & ~F_SEAL_FUTURE_WRITE),
    "a pipe": lambda: os.pipe()[0],
}


class Stranger:
    def __init__(self):
        # A connection's end once connect() or accept() has been called, and until then an unrelated socket.
        self.tcp = socket.socket()
        self.heard = []
        self.descriptors = []

    def send(self, kind, descriptors, value=1, data=b"", magic=MAGIC, to=0):
        message = MESSAGE.pack(magic, TYPES.index(kind), 0, len(data), 512, to, 1, value, data)
        socket.send_fds(self.control, [message], descriptors)

    def hear(self):
        """The next message's value, or None after a hang-up."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.control, MESSAGE.size, 2)
        except ConnectionError:
            return None
        if not data:
            return None
        fields = MESSAGE.unpack(data)
        self.heard.append(TYPES[fields[1]])
        self.descriptors += descriptors
        return fields[7]

    def proof(self, kind):
        if kind == "its own socket":
            return [os.open(f"/proc/self/fd/{self.tcp.fileno()}", os.O_PATH)]
        return {"nothing": [], "the proof that it was sent": self.descriptors[:1]}[kind]

    def announce(self, port):
        self.announced = listen_on(f"127.0.0.1:{port}", socket.SOCK_STREAM)

    def fill_backlog(self):
        self.announced.listen(0)
        self.visitor = socket.socket(socket.AF_UNIX)
        self.visitor.connect(self.announced.getsockname())

    def bytes_from_visitors(self):
        self.announced.setblocking(False)
        count = 0
        try:
            for _ in range(100):
                count += len(self.announced.accept()[0].recv(4096, socket.MSG_DONTWAIT))
        except BlockingIOError:
            pass
        return count

    def listen(self):
        self.tcp.bind((HOST, 0))
        self.tcp.listen()
        self.announce(self.tcp.getsockname()[1])
        return self.tcp.getsockname()[1]

    def accept(self):
        self.tcp = self.tcp.accept()[0]

    def offer(self, inode):
        self.offered = listen_on(f"offer/{inode}", socket.SOCK_SEQPACKET)

    def connect(self, port):
        self.offer(os.fstat(self.tcp.fileno()).st_ino)
        self.connect_without_offer(port)

    def connect_without_offer(self, port):
        """The server looks for one all the same. Gives the socket's inode."""
        self.tcp.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, OFFERING_HOP_LIMIT)
        self.tcp.connect((HOST, port))
        return os.fstat(self.tcp.fileno()).st_ino

    def answer(self, proof, memory="sound", scale=0, magic=MAGIC):
        """Plays the offering end for as long as the other goes along, and gives the types of what it was sent."""
        self.control = self.offered.accept()[0]
        ticket = self.hear()
        if self.heard == ["claim"]:
            self.bells = socket.socketpair()
            self.send("link", [MEMORIES[memory](), self.bells[1].fileno()], magic=magic, to=scale)
            self.hear()
        if self.heard == ["claim", "link"]:
            self.send("open", self.proof(proof), ticket, HELLO)
            self.hear()
        return self.heard

    def claim(self, inode, proof, kind="claim"):
        """The same, as the claiming end."""
        self.control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.control.connect(f"\0sdp-net/2/offer/{inode}")
        self.send(kind, self.proof(proof))
        self.hear()
        return self.heard

    def can_read(self, text):
        """Whether any descriptor that it was sent gives the text."""
        for descriptor in self.descriptors:
            try:
                if text.encode() in os.read(descriptor, SEGMENT_SIZE):
                    return True
            except OSError:
                pass
        return False

    def slow_socket(self):
        """One whose last close waits for a minute, for bytes that its peer never reads."""
        listener = socket.create_server((HOST, 0))
        slow = socket.socket()
        slow.connect((HOST, listener.getsockname()[1]))
        self.unread = [*getattr(self, "unread", []), listener.accept()[0]]
        slow.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            for _ in range(1000):
                slow.send(bytes(1 << 16))
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 60))
        return slow

    def send_slow_socket(self, name, behind):
        """To the socket with that name, or on its link, after so many harmless descriptors."""
        if name == "doorbell":
            target = socket.socket(fileno=self.descriptors[-1])
        elif name == "control":
            target = self.control
        else:
            target = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET if "offer" in name else socket.SOCK_STREAM)
            target.connect("\0" + name)
        with self.slow_socket() as slow:
            socket.send_fds(target, [b"x"], [segment()] * behind + [slow.fileno()])

    def write_tcp(self, text):
        self.tcp.sendall(text.encode())

    def read_tcp(self):
        return self.tcp.recv(4096).decode()


os.setuid(int(sys.argv[1]))
stranger = Stranger()
for line in sys.stdin:
    method, *arguments = json.loads(line)
    print(json.dumps(getattr(stranger, method)(*arguments)), flush=True)
