import errno
import os

import pytest

from upsight_sink.sr.runtime.jit import kernel


def double(number):
    return 2 * number


def start():
    """Whether a new process would find the kernel in the cache."""
    compiled = kernel(double)
    assert compiled(21) == 42
    return bool(compiled.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


DAMAGE = {
    "emptied": lambda whole: b"",
    "halved": lambda whole: whole[: len(whole) // 2],
    "zeroed": lambda whole: bytes(len(whole)),
    "holed": lambda whole: whole[:200] + bytes(100) + whole[300:],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_replaced(folder, suffix, damage):
    assert not start()
    (file,) = folder.rglob(f"*.{suffix}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [start(), start()] == [False, True]


def test_the_code_of_another_signature_is_never_run(folder):
    start()
    kernel(double)(0.5)
    first, second = sorted(folder.rglob("*.nbc"))
    first.replace(second)
    assert kernel(double)(0.25) == 0.5


def test_a_full_disk_is_said_once_and_stops_nothing(folder, monkeypatch, caplog):
    def fail(*paths):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", fail)
    assert [start(), start()] == [False, False]
    assert caplog.text.count("No space left on device") == 1


def test_a_folder_that_cannot_be_made_stops_nothing(folder, caplog):
    folder.touch()
    assert not start()
    assert f"cannot keep compiled kernels in {folder}" in caplog.text
