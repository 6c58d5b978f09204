"""Replace files so that a reader sees the old content or the new, and never a part."""

from __future__ import annotations

import contextlib
import errno
import os
import pwd
import stat
import tempfile
from collections.abc import Mapping
from typing import NamedTuple

_ACL, _LABEL = "system.posix_acl_access", "security.selinux"
# These vouch for one content, and the kernel makes them anew.
_OF_THE_CONTENT = ("security.ima", "security.evm")


class Access(NamedTuple):
    """Who may use a file. `attributes` are its extended ones in hex, which hold its ACL and its SELinux label."""

    mode: int
    user: int
    group: int
    attributes: Mapping[str, str]


def access_of(path: str) -> Access:
    status = os.stat(path)
    return Access(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, _attributes(path))


def read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def write(path: str, content: bytes, mode: int = 0o600, access: Access | None = None) -> None:
    """Write a file of our own with `mode`, or one with exactly this `access`. A link is followed, and stays one."""
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    handle, scratch = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".leafwright-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            if access:
                _grant(scratch, access, path)
            else:
                os.fchmod(handle, mode)
            os.fsync(handle)
        os.replace(scratch, target)
    finally:
        remove(scratch)


def overwrite(path: str, content: bytes) -> None:
    """Change the file itself. One that replaced it would not be seen where this one is mounted."""
    with open(path, "r+b") as file:
        file.write(content)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())


def write_report(path: str, text: str) -> None:
    """Write a file that holds no secret, at a path that a user gave."""
    write(os.path.expanduser(path), text.encode(), 0o644)


def write_for(user: str, path: str, content: bytes) -> None:
    """The service's group may read it, but not change it. Without root, or without that user, it is ours alone."""
    try:
        group = pwd.getpwnam(user).pw_gid if user and os.geteuid() == 0 else None
    except KeyError:
        group = None
    before = _attributes(path) if os.path.exists(path) else {}
    label = {name: value for name, value in before.items() if name == _LABEL}
    if group is not None:
        write(path, content, access=Access(0o640, 0, group, label))
    else:
        write(path, content, access=Access(0o600, os.geteuid(), os.getegid(), label) if label else None)


def _attributes(path: str) -> dict[str, str]:
    try:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(path, name).hex() for name in names if name not in _OF_THE_CONTENT}


def _grant(scratch: str, access: Access, path: str) -> None:
    try:
        given = access_of(scratch)
        if (given.user, given.group) != (access.user, access.group):
            os.chown(scratch, access.user, access.group)
        # A new file inherits its directory's default ACL, which the old one may not have had.
        if _ACL in given.attributes and _ACL not in access.attributes:
            os.removexattr(scratch, _ACL)
        for name, value in access.attributes.items():
            if given.attributes.get(name) != value:
                os.setxattr(scratch, name, bytes.fromhex(value))
        os.chmod(scratch, access.mode)
    except OSError as error:
        cause = f"its owner, ACL or label cannot be kept ({error.strerror}). Run with become"
        raise OSError(error.errno, cause, path) from None


def point(link: str, target: str) -> None:
    scratch = f"{link}.leafwright"
    remove(scratch)
    os.symlink(target, scratch)
    os.replace(scratch, link)
