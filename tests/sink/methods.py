"""`upsight`, with two more methods, which show what the sink does to a method and need no compiling."""

import time

from upsight.__main__ import main
from upsight_sink.sr.bicubic import Bicubic
from upsight_sink.sr.method import METHODS

FRANK = {"method": "frank", "program": ("-m", "tests.sink.methods")}
MOODY = FRANK | {"method": "moody"}


class Frank(Bicubic):
    """Claims to have used whatever it is given."""

    def restore(self, observation):
        placed = any(view.has_geometry for view in observation.references)
        self.guidance = "depth" if placed else "matched" if observation.references else "single"
        return super().restore(observation)


class Moody(Bicubic):
    """Slow. It fails on white frames, hangs on black ones, and paints in how many others it has seen."""

    seen = 0

    def restore(self, observation):
        if observation.low.planes[0].min() == 255:
            raise RuntimeError("too bright")
        time.sleep(0.03 if observation.low.planes[0].any() else 1000)
        self.seen += 1
        high = super().restore(observation)
        high.planes[0][0, 0] = min(self.seen, 255)
        return high


if __name__ == "__main__":
    METHODS.update(frank="tests.sink.methods:Frank", moody="tests.sink.methods:Moody")
    main()
