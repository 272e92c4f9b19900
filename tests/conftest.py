import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# Some clients would send a request for loopback to a proxy that the environment names.
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "*"
# A developer's own settings for rigwatch, for colour and for the programs that the tests start.
_SETTINGS = re.compile(
    r"RIGWATCH_(URL|TOKEN)|FORCE_COLOR|TTY_COMPATIBLE|(COMPOSE|DASK|ETCD|INFLUXDB|SYSTEMD)_.*"
)
for _name in list(filter(_SETTINGS.fullmatch, os.environ)):
    del os.environ[_name]


@pytest.fixture(scope="session")
def shared_data():
    """The folder of measured recordings, which belong to their authors and are kept outside."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the measured recordings are not at ../shared/data")
    return folder
