"""Keeps kernels working in a forked process, which inherits its parent's locks but none of its other threads."""

import os
import threading

# Held while kernels are imported, written or compiled. A fork waits for it, so the child inherits none of the
# locks that those steps take, such as Python's on a module being imported, or LLVM's.
BUILDING = threading.Lock()

in_child = False  # OpenMP would wait for ever on the parent's threads
_may_have_threads = True


def parent_has_no_threads() -> None:
    """For a process that will compute nothing itself. Its own children may then use OpenMP, but theirs may not."""
    global _may_have_threads
    _may_have_threads = False


def _start_child() -> None:
    global in_child, _may_have_threads
    in_child, _may_have_threads = _may_have_threads, True
    BUILDING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=BUILDING.acquire, after_in_parent=BUILDING.release, after_in_child=_start_child)
