"""A real file system of a few megabytes, which only a daemon's own processes have mounted."""

import subprocess
from pathlib import Path

import pytest

from tests.daemon.harness import Daemon

_MOUNT = 'mount -t tmpfs -o size="$0" tmpfs state && exec "$@"'


class DaemonOnSmallDisk(Daemon):
    """Its `state_dir` is a tmpfs that ends with it. Skips where none can be mounted."""

    def __init__(self, *arguments, megabytes, **tables):
        super().__init__(*arguments, **tables)
        (self.folder / "state").mkdir()
        for flags in (["--mount"], ["--mount", "--map-root-user"]):
            mounted = ["unshare", *flags, "sh", "-c", _MOUNT, f"{megabytes}m"]
            try:
                subprocess.run([*mounted, "true"], cwd=self.folder, capture_output=True, check=True)
            except (OSError, subprocess.CalledProcessError):
                continue
            self.command = [*mounted, *self.command]
            return
        pytest.skip("this machine lets us mount no tmpfs, as root or in a user namespace")

    @property
    def disk(self):
        """`state_dir` as the daemon sees it."""
        return Path(f"/proc/{self.process.pid}/cwd/state")
