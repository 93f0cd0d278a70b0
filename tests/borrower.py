"""`upsight`, with a method that claims to use its reference in the left half of each frame."""

import numpy as np

from upsight.__main__ import main
from upsight_sink.sr.bicubic import Bicubic
from upsight_sink.sr.method import METHODS

PROGRAM = ("-m", "tests.borrower")
ASKED = "asked where the reference was used"


class Borrower(Bicubic):
    def restore(self, observation):
        self.guidance, self.shape = (
            "matched" if observation.references else "single",
            observation.low.layout.size[::-1],
        )
        return super().restore(observation)

    def reference_use(self):
        print(ASKED, flush=True)
        use = np.zeros(self.shape, np.uint8)
        use[:, : self.shape[1] // 2] = 255
        return use


if __name__ == "__main__":
    METHODS["borrower"] = "tests.borrower:Borrower"
    main()
