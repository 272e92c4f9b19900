"""A real file system of a few megabytes, which only a daemon's own processes have mounted."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.daemon.harness import Daemon

# `cat` keeps the namespace until its input is closed, so the disk outlasts restarts of the daemon.
_HOLD = 'mount -t tmpfs -o size="$0" tmpfs state && echo mounted && exec cat'
# The flags of `unshare` and of `nsenter`: for root, and for anyone else.
_FLAGS = [([], []), (["--map-root-user"], ["--user", "--preserve-credentials"])]


class DaemonOnSmallDisk(Daemon):
    """Its `state_dir` is a tmpfs that ends with its block. Skips where none can be mounted."""

    def __init__(self, *arguments, megabytes, **tables):
        super().__init__(*arguments, **tables)
        (self.folder / "state").mkdir()
        for making, entering in _FLAGS if shutil.which("unshare") else ():
            self._holder = subprocess.Popen(
                ["unshare", "--mount", *making, "sh", "-c", _HOLD, f"{megabytes}m"],
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            if self._holder.stdout.readline():
                target = f"--target={self._holder.pid}"
                self.command = ["nsenter", target, "--mount", "--wd", *entering, *self.command]
                return
            self._holder.communicate()
        pytest.skip("this machine lets us mount no tmpfs, as root or in a user namespace")

    @property
    def state_dir(self):
        """As the daemon sees it."""
        return Path(f"/proc/{self._holder.pid}/cwd/state")

    @contextmanager
    def full_disk(self):
        """No byte is free for the length of the block."""
        path = self.state_dir / "filler"
        with path.open("wb") as filler:
            while free := shutil.disk_usage(self.state_dir).free:
                try:
                    os.posix_fallocate(filler.fileno(), path.stat().st_size, max(free // 2, 4096))
                except OSError:  # The daemon took that room first.
                    continue
        try:
            yield
        finally:
            path.unlink()

    def __exit__(self, *error):
        try:
            super().__exit__(*error)
        finally:
            self._holder.communicate()
