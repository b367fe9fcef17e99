"""Strikes a process just before its Nth change to the files below a folder."""

import errno
import os
import signal
import sys

CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.link")


def arm(how, number, folder):
    """`how` is a signal's name, or ENOSPC. Return a list that holds the steps still to go.

    With LIST there is no fault, and each step is printed with its target.
    """
    left = [int(number)]

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not (event in CHANGES or writes):
            return
        if event == "os.mkdir" and os.path.isdir(arguments[0]):
            return
        path = arguments[1] if event == "os.link" else arguments[0]
        # shutil.rmtree gives names below a descriptor.
        if str(path).startswith(folder) or (event in CHANGES[1:4:2] and arguments[1] != -1):
            left[0] -= 1
            if how == "LIST":
                target = arguments[1] if event == "os.rename" else path
                os.write(1, os.fsencode(f"step: {event} {target}\n"))
            if left[0] == 0 and how == "ENOSPC":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
            if left[0] == 0:
                os.kill(os.getpid(), getattr(signal, how))

    sys.addaudithook(hook)
    return left
