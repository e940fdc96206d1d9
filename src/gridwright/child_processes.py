"""Ends a child process with its parent, so that even kill -9 leaves nothing running."""

import os
import sys
import threading
import time


def end_with_parent(parent_pid: int) -> None:
    """Call it in the child. It is given the id, as the parent may have died while the child was starting."""
    if sys.platform != "win32":  # there a launcher may stand between, and would be taken for a dead parent
        threading.Thread(target=_exit_with, args=(parent_pid,), daemon=True).start()


def _exit_with(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    os._exit(1)
