"""Who may read a file, so that a copy of it lets in nobody else."""

from __future__ import annotations

import os
import stat

_OWNER, _GROUP, _OTHERS = 0o600, 0o060, 0o006
_ACL = "system.posix_acl_access"


def read_bits(original: str, folder: str) -> int:
    """The widest mode for a copy in ``folder``. A folder that holds both guards both."""
    path, common = os.path.realpath(original), _upwards(os.path.realpath(folder))
    mode = _OWNER | _GROUP | _OTHERS
    try:
        home = os.stat(folder)
        group = home.st_gid if home.st_mode & stat.S_ISGID else os.getegid()
        for each in _upwards(path) - common:
            status, needed = os.stat(each), stat.S_IROTH if each == path else stat.S_IXOTH
            for_group, for_others = status.st_mode & needed << 3, status.st_mode & needed
            if for_group and for_others and not _has_acl(each):
                continue
            is_same_group = for_group and status.st_gid == group and not _has_acl(each)
            mode &= _OWNER | (_GROUP if is_same_group else 0)
    except OSError:
        return _OWNER
    return mode


def _upwards(path: str) -> set[str]:
    return {path} if path == os.sep else {path, *_upwards(os.path.dirname(path))}


def _has_acl(path: str) -> bool:
    """Its mode then says too little."""
    try:
        return _ACL in os.listxattr(path)
    except (AttributeError, OSError):
        return False
