"""Coverage-guided fuzzing of the message parser and the codecs, with their checks.

    pip install atheris
    python -m tests.fuzz -max_total_time=600

The seeded tests in tests/common/test_wire.py hold the parser to the same promise.
"""

import sys
from dataclasses import replace
from inspect import isfunction
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness.frames import coded_clip, depth_packet, still
from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame, Treatment
from upsight_common.geometry.depth import Depth
from upsight_common.media.codecs import FrameDecoder
from upsight_common.transport import wire
from upsight_common.transport.session import Session
from upsight_common.transport.short_headers import Packer

STAMP = wire.Stamp(clock=100.0, time=1.8e9, echo=1.0, held=0.25, received=3)


def _frame(packets):
    treatment = Treatment("live", 2, "single", 1.0, 2.0, ("right",))
    return CodedFrame(
        "door", "run", 7, 1.8e9, 99.0, packets, blur=1.0, scale=2, treatment=treatment, skipped={"late": 1}
    )


def _stills(codec):
    pixels = np.random.default_rng(0).integers(0, 255, (6, 8, 3), np.uint8)
    depth = Depth(pixels[..., 0].astype(np.uint16), "inverse", limits=(1, 2))
    return [_frame({"low": still(pixels, codec), "low_depth": depth_packet(depth)})]


def _video(codec):
    return [replace(_frame(each.packets), sequence=7 + each.sequence) for each in coded_clip(3, codec)]


def _conversation(messages):
    packer = Packer()
    return [packer.pack(message, STAMP)[0] for message in messages]


SAMPLES = [
    _conversation(messages)
    for messages in (
        *map(_stills, ("jpeg", "lossless", "png", "raw")),
        *map(_video, ("h264", "h265")),
        [wire.Hello(role="node", streams=("door",), run="run")],
        [wire.Status(stream="door", online=True, problem="none"), wire.KeyRequest(stream="door")],
        [wire.Refusal(message="no")],
        [wire.SnapshotPiece(captured_at=1.8e9, format="bgr8", width=8, height=6, size=9, data=b"piece")],
    )
]
"""Each is a list of messages, and each message a list of parts."""


def survives(conversation):
    """Each message raises `MalformedError`, or has tracks that are as declared and can be sent on."""
    session, decoder = Session(0.0), FrameDecoder()
    for parts in conversation:
        try:
            message = session.read(parts, 2.0)
            tracks = decoder.decode(message).tracks if isinstance(message, CodedFrame) else {}
        except MalformedError:
            continue
        for track in tracks.values():
            assert track.to_image().shape[1::-1] == track.layout.size
            if track.layout.depth:
                assert track.to_depth().values is track.planes[0]
        assert type(wire.unpack(wire.pack(message, STAMP))[0]) is type(message)


def main():
    import atheris

    for module in (
        "transport.wire",
        "transport.short_headers",
        "transport.session",
        "media.bitstream",
        "media.stills",
        "media.video",
        "limits",
    ):
        owners = [sys.modules[f"upsight_common.{module}"]]
        owners += [value for value in vars(owners[0]).values() if isinstance(value, type)]
        for value in (value for owner in owners for value in vars(owner).values()):
            if isfunction(value) and value.__module__ == owners[0].__name__:
                atheris.instrument_func(value)
    with TemporaryDirectory() as corpus:
        for number, conversation in enumerate(SAMPLES):
            Path(corpus, str(number)).write_bytes(b"<next>".join(map(b"<part>".join, conversation)))
        atheris.Setup(
            [*sys.argv, corpus],
            lambda data: survives([each.split(b"<part>") for each in data.split(b"<next>")]),
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
