"""Replace files so that a reader sees the old content or the new, and never a part."""

from __future__ import annotations

import contextlib
import os
import pwd
import stat
import tempfile


def read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def write(path: str, content: bytes, mode: int = 0o600, owner: tuple[int, int] | None = None) -> None:
    """A link is followed, so that it stays one."""
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    handle, scratch = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".leafwright-")
    try:
        with os.fdopen(handle, "wb") as file:
            if owner and owner != (os.geteuid(), os.getegid()):
                os.fchown(handle, *owner)
            os.fchmod(handle, mode)
            file.write(content)
            file.flush()
            os.fsync(handle)
        os.replace(scratch, target)
    finally:
        remove(scratch)


def rewrite(path: str, content: bytes) -> None:
    """Someone else's file keeps its owner and its mode."""
    status = os.stat(path)
    write(path, content, stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid))


def write_for(user: str, path: str, content: bytes) -> None:
    """The service's group may read it, but not change it. Without root, or without that user, it is ours alone."""
    try:
        group = pwd.getpwnam(user).pw_gid if user and os.geteuid() == 0 else None
    except KeyError:
        group = None
    write(path, content, *((0o600, None) if group is None else (0o640, (0, group))))


def point(link: str, target: str) -> None:
    scratch = f"{link}.leafwright"
    remove(scratch)
    os.symlink(target, scratch)
    os.replace(scratch, link)
