"""Runs inside a sandbox or beside it, for mediated.py: evaluates a script a line.

The answer is the value of the script's last expression, or the name of the errno that ended it.
"""

import ast
import ctypes
import errno
import importlib
import os
import socket
import struct
import subprocess
import sys

libc = ctypes.CDLL(None, use_errno=True)


def call(name, *arguments):
    result = getattr(libc, name)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def shell(script):
    done = subprocess.run(["sh", "-ec", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, timeout=50)
    return done.stdout


def local(name, kind=socket.SOCK_STREAM):
    peer = socket.socket(socket.AF_UNIX, kind)
    peer.connect(name)
    return peer


def local_server(name, kind=socket.SOCK_STREAM):
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.bind(name)
    listener.listen()
    return listener


def watch(path):
    """An inotify descriptor for new files."""
    instance = call("inotify_init1", os.O_CLOEXEC)
    call("inotify_add_watch", instance, os.fsencode(path), 0x100)
    return instance


def watched_names(instance, count):
    names = []
    while len(names) < count:
        events = os.read(instance, 4096)
        while events:
            size = struct.unpack_from("12xI", events)[0]
            names.append(events[16:16 + size].rstrip(b"\0").decode())
            events = events[16 + size:]
    return names


def evaluate(script):
    *statements, last = ast.parse(script).body
    exec(compile(ast.Module(statements, []), "script", "exec"), globals())
    if isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), "script", "eval"), globals())
    return exec(compile(ast.Module([last], []), "script", "exec"), globals())


for module in "contextlib", "fcntl", "resource", "select", "signal", "threading", "time":
    globals()[module] = importlib.import_module(module)

for line in sys.stdin:
    try:
        answer = evaluate(ast.literal_eval(line))
    except OSError as error:
        answer = errno.errorcode.get(error.errno, repr(error))
    print(ascii(answer), flush=True)
