"""Restoring on a Ray cluster. Importing this package sets Ray up; nothing else may import Ray first."""

import os
from importlib.util import find_spec

from upsight_common.errors import InputError

if find_spec("ray") is None:
    raise InputError("--ray needs Ray, which is not installed: pip install 'upsight[ray]'")

# Ray reads these as it is imported, and the processes of a local cluster inherit them.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Otherwise a call that comes after `shutdown` would start a cluster with Ray's own defaults.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
# Despite its name it acts on Linux too: Ray takes loopback for this machine's address, and does not look for
# an outer one. A process that joins a cluster uses the address of its node in any case.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
# It bounds the search for a node on this machine, which by default takes a minute to fail.
os.environ.setdefault("RAY_gcs_server_request_timeout_seconds", "15")
