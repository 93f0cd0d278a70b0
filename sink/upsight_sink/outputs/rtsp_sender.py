"""The process that holds one connection to an RTSP server.

PyAV keeps Python's lock while it awaits the server's answers, so within the sink a silent server would stop
every stream. This reads an address and then packets, pickled, from its standard input. It writes an empty
line once the server has taken the first, and the cause if it fails.
"""

import os
import pickle
import sys

import av

from upsight_common.media.mux import LiveMuxer

TIMEOUT_SECONDS = 5

_CAUSES: dict[type, str] = {
    av.HTTPUnauthorizedError: "it refuses the user or the password",
    av.HTTPForbiddenError: "it forbids this user to publish",
    av.HTTPBadRequestError: "it refuses this path; check that its settings allow publishing there",
    av.HTTPNotFoundError: "it has no such path; add one to its settings",
}


def main() -> None:
    source = sys.stdin.buffer
    try:
        options = {"rtsp_transport": "tcp", "timeout": str(TIMEOUT_SECONDS * 1_000_000)}
        muxer = LiveMuxer(pickle.load(source), "rtsp", options)
        muxer.write(pickle.load(source))
        print(flush=True)
        while True:
            muxer.write(pickle.load(source))
    except av.FFmpegError as error:
        # Not the whole error, which quotes the address with its password.
        print(_CAUSES.get(type(error), error.strerror), flush=True)
    finally:
        os._exit(0)  # Taking leave of a server that has failed would wait for it again.


if __name__ == "__main__":
    main()
