"""Giving a file a name that must be free, in one step."""

import errno
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

_WORKING_FOLDER, _NO_REPLACE = -100, 1
_CANNOT = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EPERM)
"""From a file system, a kernel or a sandbox that does not offer it."""


@cache
def _renameat2() -> Callable[..., int] | None:
    import ctypes

    return getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None) if sys.platform == "linux" else None


def rename_if_free(old: Path, new: Path) -> bool:
    """False if this system cannot do it. Raises FileExistsError if the name is taken."""
    from ctypes import get_errno

    if (rename := _renameat2()) is None:
        return False
    if rename(_WORKING_FOLDER, os.fsencode(old), _WORKING_FOLDER, os.fsencode(new), _NO_REPLACE) == 0:
        return True
    if (code := get_errno()) in _CANNOT:
        return False
    raise OSError(code, os.strerror(code), str(new))
