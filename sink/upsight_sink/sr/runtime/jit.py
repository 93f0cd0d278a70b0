"""How kernels are compiled, and where the compiled code is kept.

To try AVX2 on a newer processor, set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx,+avx2,+fma.
For AVX-VNNI without AVX-512, name alderlake and add +avxvnni.
"""

import hashlib
import logging
import os
import pickle
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import caching
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Fast arithmetic, but with NaN and infinity kept: they mean "unknown" in depth and disparity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, as a serial kernel that releases the GIL, and cache it on disk."""
    compiled = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile `function` into each kernel that calls it. It must neither create nor return an array.

    Then it need not count references to arrays: atomic instructions, which Numba may leave in loops.
    """
    options = {"forceinline": True, "_nrt": False, "fastmath": _FAST_MATH, "error_model": "numpy"}
    return cast(Function, numba.njit(function, **options))


class _Locator(caching.UserProvidedCacheLocator):
    """Never beside the source, so that a read-only install caches too."""

    def __init__(self, function: object, source: str) -> None:
        super().__init__(function, source)
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("upsight")
        self._cache_path = str(Path(root, _fingerprint(Path(source).parent)))

    @classmethod
    def from_function(cls, function: object, source: str) -> "_Locator":
        return cls(function, source)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Numba would run whatever its files hold. These begin with a checksum, and a damaged one is a miss."""

    def save(self, key: object, code: object) -> None:
        # Two processes that compile different signatures at once may choose the same file.
        super().save(key, (key, code))

    def load(self, key: object) -> object:
        stored_key, code = super().load(key) or (None, None)
        return code if stored_key == key else None

    def _load_index(self) -> object:
        return self._load_data(self._index_name) or {}

    def _save_index(self, index: object) -> None:
        self._save_data(self._index_name, index)

    def _load_data(self, name: str) -> object:
        try:
            checksum, _, content = Path(self._data_path(name)).read_bytes().partition(b"\n")
        except OSError:
            return None
        return pickle.loads(content) if checksum == _checksum(content) else None

    def _dump(self, entry: object) -> bytes:
        content: bytes = super()._dump(entry)
        return _checksum(content) + b"\n" + content


class _KernelCache(caching.FunctionCache):
    """It only saves time, so nothing that is wrong with it stops a kernel from running."""

    class _Format(caching.CompileResultCacheImpl):
        _locator_classes = (_Locator,)

    _impl_class = _Format

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, source_stamp=None)

    def load_overload(self, signature: object, context: object) -> object:
        """Numba would first import all that it can compile, SciPy too, which is a third of a start."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: object, code: object) -> None:
        try:
            super().save_overload(signature, code)
        except OSError as error:
            _warn_once(Path(self.cache_path).parent, error.strerror)


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


@cache
def _warn_once(folder: Path, cause: str) -> None:
    log.warning(
        "cannot keep compiled kernels in %s (%s), so each start compiles them. Set NUMBA_CACHE_DIR to a "
        "folder that can be written",
        folder,
        cause,
    )


@cache
def _fingerprint(folder: Path) -> str:
    """Numba notices neither an edit to a callee in another file nor a change of bounds checking."""
    digest = hashlib.sha256(f"{numba.__version__}, bounds checks: {bool(numba.config.BOUNDSCHECK)}".encode())
    for source in (*sorted(Path(__file__).parents[1].rglob("*.py")), *sorted(folder.glob("*.py"))):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
