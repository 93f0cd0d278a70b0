"""Joining a Ray cluster, or starting one that only this process can use."""

import logging
import os
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory, gettempdir
from typing import Any
from unittest.mock import patch

import ray
from ray.exceptions import AuthenticationError

from upsight_common.errors import InputError, UpsightError
from upsight_sink.sr.runtime.workers import usable_cores

CONNECT_SECONDS = 5
GPU = "cuda"
LONGEST_FOLDER = 18
"""Ray's sockets lie deep below it, and a socket's path has at most 107 bytes."""


class ClusterError(UpsightError):
    """The cluster cannot be reached, or cannot do the work."""


@contextmanager
def connected(address: str, with_gpu: bool) -> Iterator[None]:
    """`address` is `local`, or the HOST:PORT of a cluster's head. Call it on the main thread."""
    with ExitStack() as stack:
        if address == "local":
            parent = gettempdir() if len(gettempdir()) <= LONGEST_FOLDER else "/tmp"
            folder = TemporaryDirectory(prefix="upsight-", dir=parent, ignore_cleanup_errors=True)
            _start(stack.enter_context(folder))
        else:
            _join(address)
        stack.callback(ray.shutdown)
        resource = "GPU" if with_gpu else "CPU"
        if not ray.cluster_resources().get(resource):
            raise ClusterError(f"no node of the Ray cluster ({address}) offers a {resource}")
        yield


def needs_gpu(device: str) -> bool:
    """Whether the device exists is for a worker to find out, since this machine may have none."""
    if device.startswith(f"{GPU}:"):
        raise InputError(f"with Ray the device is {GPU}, not {device}: Ray chooses the GPU")
    return device == GPU


def last_line(error: Exception) -> str:
    """Ray's errors hold whole tracebacks, which end in the cause."""
    return str(error).strip().rpartition("\n")[2]


def _start(folder: str) -> None:
    """Ray opens its own folder to all users, so it gets one inside `folder`, which is private."""
    # Whoever reaches a port of Ray's can run code as this user, and loopback is open to all users.
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    # Ray's workers would otherwise give way to every other program.
    os.environ.setdefault("RAY_worker_niceness", "0")
    # With the dashboard and usage statistics off, Ray still starts the dashboard's process, which then asks
    # three cloud metadata services where it is. No option prevents that.
    with patch("ray._private.node.Node.start_api_server"):
        _init("local", num_cpus=usable_cores(), include_dashboard=False, _temp_dir=f"{folder}/ray")


def _join(address: str) -> None:
    host, _, port = address.rpartition(":")
    try:
        # Ray itself would keep trying for minutes.
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except OSError as error:
        raise ClusterError(
            f"no Ray cluster answers at {address} ({error.strerror or error}): "
            "start one there with `ray start --head`, or give --ray local"
        ) from None
    _init(address)


def _init(address: str, **options: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except AuthenticationError:
        raise ClusterError(
            f"the Ray cluster at {address} and this machine do not agree on a token: "
            "copy the head's ~/.ray/auth_token here, and set RAY_AUTH_MODE as it is set there"
        ) from None
    except (OSError, RuntimeError, ValueError) as error:
        if "No node info found" in str(error.__cause__):
            cure = f"ray start --address {address} --num-cpus 0"
            raise ClusterError(f"this machine is no node of the Ray cluster: run `{cure}` first") from None
        raise ClusterError(f"Ray ({address}) cannot be used: {error.__cause__ or error}") from None
    finally:
        signal.signal(signal.SIGTERM, handler)  # Ray puts its own in place of ours.
