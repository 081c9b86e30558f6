"""Keeps kernels working in a forked process, which inherits its parent's locks but none of its other threads."""

import os
import threading

# Held while kernels are imported, written or compiled. A fork waits for it, so the child inherits none of the
# locks that those steps take, such as Python's on a module being imported, or LLVM's.
BUILDING = threading.Lock()

in_child = False  # OpenMP would wait for ever on the parent's threads


def _start_child() -> None:
    global in_child
    in_child = True
    BUILDING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=BUILDING.acquire, after_in_parent=BUILDING.release, after_in_child=_start_child)
