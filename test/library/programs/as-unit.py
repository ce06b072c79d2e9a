"""as-unit.py UNIT_FILE COMMAND...

Runs COMMAND, from root, under those settings of a systemd unit that could stand in sdp-net's way.
"""
import ctypes
import errno
import mmap
import os
import pwd
import socket
import stat
import subprocess
import sys

import seccomp

CLONE_NEWUSER = 0x10000000
PR_SET_DUMPABLE = 4

settings = {}
with open(sys.argv[1]) as unit:
    for line in unit:
        name, _, value = line.strip().partition("=")
        settings.setdefault(name, []).append(value)


def is_on(name):
    return settings.get(name, [""])[-1] in ("true", "yes")


def calls_of(name):
    if not name.startswith("@"):
        return {name}
    lines = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True).splitlines()[1:]
    return set().union(*(calls_of(line.strip()) for line in lines if line.strip() and "#" not in line))


def refusals():
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    families = {getattr(socket, name) for name in settings["RestrictAddressFamilies"][-1].split()}
    for family in set(range(64)) - families:
        rules.add_rule(seccomp.ERRNO(errno.EAFNOSUPPORT), "socket", seccomp.Arg(0, seccomp.EQ, family))

    def refuse(call, index, bits):
        rules.add_rule(seccomp.ERRNO(errno.EPERM), call, seccomp.Arg(index, seccomp.MASKED_EQ, bits, bits))

    if is_on("MemoryDenyWriteExecute"):
        refuse("mmap", 2, mmap.PROT_WRITE | mmap.PROT_EXEC)
        refuse("mprotect", 2, mmap.PROT_EXEC)
    if is_on("RestrictSUIDSGID"):
        refuse("fchmod", 1, stat.S_ISUID)
        refuse("fchmod", 1, stat.S_ISGID)
    return rules


def allowed_calls():
    calls = calls_of("@default")
    for value in settings["SystemCallFilter"]:
        listed = set().union(*map(calls_of, value.lstrip("~").split()))
        calls = calls - listed if value.startswith("~") else calls | listed
    rules = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
    for call in calls:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) >= 0:
            rules.add_rule(seccomp.ALLOW, call)
    return rules


filters = [refusals(), allowed_calls()]
user = pwd.getpwnam(settings["User"][-1])
os.setgroups([])
os.setgid(user.pw_gid)
os.setuid(user.pw_uid)
if is_on("PrivateUsers"):
    libc = ctypes.CDLL(None)
    assert libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0 and libc.unshare(CLONE_NEWUSER) == 0
    maps = {"setgroups": "deny", "uid_map": f"{user.pw_uid} {user.pw_uid} 1", "gid_map": f"{user.pw_gid} {user.pw_gid} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
for rules in filters:
    rules.load()
os.execvp(sys.argv[2], sys.argv[2:])
