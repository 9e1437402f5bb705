"""This process: its start, and its end."""

import atexit
import gc
import os
import threading
import time
from contextlib import suppress

import psutil

from captionbench.core.runtime import reuse_freed_memory


def tune_process() -> None:
    """For a process that is ours alone."""
    # Importing torch and timm makes a million lasting objects. Searching them for garbage, while
    # they load and again at the exit, takes a third of a command's start.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    reuse_freed_memory()


def start_as_worker_of(owner: int) -> None:
    """This process ends when the process `owner` does, whose work another may then take up."""
    threading.Thread(target=_exit_with, args=[owner], daemon=True).start()
    tune_process()


def _exit_with(owner: int) -> None:
    """It does not wait on a pipe: on Windows, importing numpy hangs while a thread reads stdin."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while is_running(process):
            time.sleep(0.2)
    os._exit(1)


def is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
