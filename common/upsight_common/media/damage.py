"""What is wrong with a video that was read all the same."""

from fractions import Fraction


class Damage:
    """False while there is none."""

    def __init__(self) -> None:
        self._causes: dict[str, None] = {}
        self._span: tuple[Fraction, Fraction] | None = None

    def add(self, time: Fraction | None, cause: str) -> None:
        self._causes[cause] = None
        if time is not None:
            first, last = self._span or (time, time)
            self._span = min(first, time), max(last, time)

    def __bool__(self) -> bool:
        return bool(self._causes)

    def __str__(self) -> str:
        times = dict.fromkeys(f"{float(time):.1f} s" for time in self._span or ())
        where = ("", " at {}", " between {} and {}")[len(times)].format(*times)
        return f"damaged{where} ({'; '.join(self._causes)})"
