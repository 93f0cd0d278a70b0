"""Coverage-guided fuzzing of the message parser and the codecs' checks.

    pip install atheris
    python -m tests.fuzz -max_total_time=600

The seeded tests in tests/common/test_wire.py hold the parser to the same promise.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from upsight_common.errors import MalformedError
from upsight_common.frames import Frame, Picture, Treatment
from upsight_common.geometry.depth import Depth
from upsight_common.transport import wire
from upsight_common.transport.session import Session

STAMP = wire.Stamp(clock=100.0, time=1.8e9, echo=1.0, held=0.25, received=3)


def _frame(codec):
    pixels = np.random.default_rng(0).integers(0, 255, (6, 8, 3), np.uint8)
    depth = Depth(pixels[..., 0].astype(np.uint16), "inverse", limits=(1, 2))
    pictures = {"low": Picture.of(pixels, codec), "low_depth": Picture.of_depth(depth)}
    treatment = Treatment("live", 2, "single", 1.0, 2.0, ("right",))
    return Frame("door", "run", 7, 1.8e9, 99.0, pictures, 1.0, 2, treatment, {"late": 1})


SAMPLES = [
    wire.pack(message, STAMP)
    for message in (
        *map(_frame, ("jpeg", "lossless", "png", "raw")),
        wire.Hello(role="node", streams=("door",), run="run"),
        wire.Status(stream="door", online=True),
        wire.Refusal(message="no"),
    )
]


def survives(parts):
    """Either `MalformedError`, or a message whose images are as declared and which can be sent on."""
    try:
        message = Session(0.0).read(parts, 2.0)
        for picture in message.pictures.values() if isinstance(message, Frame) else ():
            assert picture.pixels().shape == picture.layout.shape
            if picture.scale:
                assert picture.depth().values is picture.pixels()
    except MalformedError:
        return
    assert type(wire.unpack(wire.pack(message, STAMP))[0]) is type(message)


def main():
    import atheris

    for module in ("wire", "codecs", "limits", "link.session"):
        for value in vars(sys.modules[f"upsight_common.{module}"]).values():
            if callable(value) and hasattr(value, "__code__") and value.__module__.startswith("upsight"):
                atheris.instrument_func(value)
    with TemporaryDirectory() as corpus:
        for number, parts in enumerate(SAMPLES):
            Path(corpus, str(number)).write_bytes(b"<part>".join(parts))
        atheris.Setup([*sys.argv, corpus], lambda data: survives(data.split(b"<part>")))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
