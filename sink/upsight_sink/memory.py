"""How much memory the sink may still take, and giving back what it has let go of."""

import ctypes
import gc
import math
import sys
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# A control group's limit, what it has taken, and the line that says how much of that is only cache.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def available_memory() -> float:
    """Bytes, as far as Linux tells: the machine's, or those of a container or a systemd unit."""
    amounts = [math.inf]
    with suppress(OSError):
        amounts.append(1024 * _field(Path("/proc/meminfo"), "MemAvailable:"))
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            with suppress(KeyError, OSError, ValueError):  # Another controller, or no limit.
                limit, taken, cache = _GROUP_FILES[controller]
                folder = Path("/sys/fs/cgroup", controller, group.lstrip("/"))
                free = int((folder / limit).read_text()) - int((folder / taken).read_text())
                amounts.append(free + _field(folder / "memory.stat", cache))
    return min(amounts)


def return_large_blocks() -> None:
    """Otherwise glibc keeps a few frames' worth for each thread that has ever had one."""
    if sys.platform == "linux" and (tune := getattr(ctypes.CDLL(None), "mallopt", None)):
        tune(_M_MMAP_THRESHOLD, 4_000_000)
        tune(_M_TRIM_THRESHOLD, 16_000_000)


def release_memory() -> None:
    """glibc keeps freed memory for the thread that took it."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _field(path: Path, name: str) -> int:
    words = path.read_text().split()
    return int(words[words.index(name) + 1])
