"""Ties a worker process to its parent. This imports little, so it acts before PyMC has loaded."""

import contextlib
import os
import signal
import threading
import time

import psutil


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, which ends its workers; and end with a parent that is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_after, args=(parent,), daemon=True).start()


def _end_after(parent: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)
