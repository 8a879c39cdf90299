"""A worker's temporary folder. It goes with the worker, which may be killed before it can clear up."""

import shutil
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from memknack.learn.runs.folder import lock_folder

_PREFIX = "memknack-worker-"
_YOUNG_SECONDS = 60  # a folder is made a moment before it is locked


class Scratch:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._lock = lock_folder(self.path)
        self._sweep()

    def close(self) -> None:
        self._lock.close()
        shutil.rmtree(self.path, ignore_errors=True)

    def _sweep(self) -> None:
        """Remove those of commands that were killed together with their workers."""
        owner = self.path.stat().st_uid
        for folder in self.path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError, sqlite3.Error):  # in use, or just removed
                status = folder.lstat()
                if status.st_uid == owner and time.time() - status.st_mtime > _YOUNG_SECONDS:
                    with closing(lock_folder(folder)):
                        shutil.rmtree(folder)
