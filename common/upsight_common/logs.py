"""Logs of programs that run for months: no secrets, and no complaint repeated for every frame."""

import json
import logging
import re
import time
from collections.abc import Hashable
from datetime import datetime, timezone

QUIET_SECONDS = 300.0


def redact(text: str) -> str:
    """Hide the passwords and tokens that camera addresses carry."""
    # An address that was taken for a path has lost one of its slashes.
    text = re.sub(r"(://?)(?!/)\S+@", r"\1***@", text)
    text = re.sub(r"(://?[^\s?]*\?)\S+", r"\1***", text)
    # An address as it may be mistyped: with a space in the password, or without its scheme.
    text = re.sub(r"(://?)[^\s/:@]+:(?!\d+\b)[^@\n]{1,64}@", r"\1***@", text)
    text = re.sub(r"(?<![^\s'(])[^\s:'(]+:(?!//|/\*)(?!\S*://)\S+@(?!\d+x\d+\b)", "***@", text)
    return re.sub(r"(?i)(pass(?:word|wd)?|pwd?|token|secret)=(\"[^\"]*\"|\S+)", r"\1=***", text)


class PlainFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, timezone.utc).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        if record.exc_info:
            entry["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(entry)


def start_logging(as_json: bool = False, level: int = logging.INFO, prefix: str = "") -> None:
    def label(record: logging.LogRecord) -> bool:
        record.msg, record.args = prefix + record.getMessage(), None
        return True

    handler = logging.StreamHandler()
    handler.addFilter(label)
    handler.setFormatter(JsonFormatter() if as_json else PlainFormatter())
    logging.captureWarnings(True)
    logging.basicConfig(level=level, handlers=[handler])


class RateLimitedLog:
    """Logs a trouble when it begins, and again only if it comes back after a quiet spell."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._last_seen: dict[Hashable, float] = {}

    def warn(self, trouble: Hashable, message: str, error: BaseException | None = None) -> None:
        now = time.monotonic()
        last_seen = self._last_seen.pop(trouble, None)
        if last_seen is None or now - last_seen > QUIET_SECONDS:
            self._log.warning("%s", message, exc_info=error)
        self._last_seen[trouble] = now
        if len(self._last_seen) > 4096:
            del self._last_seen[next(iter(self._last_seen))]

    def forget(self) -> None:
        self._last_seen.clear()
