"""The collection as a user gets it: installed somewhere that knows nothing of this checkout."""

import shutil
import subprocess

from tests.support.ansible import ANSIBLE_BIN, ROOT, environment


def galaxy(directory, *arguments):
    command = [ANSIBLE_BIN / "ansible-galaxy", "collection", *arguments]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    env = environment(directory, ANSIBLE_COLLECTIONS_PATH=str(directory / "collections"))
    done = subprocess.run(command, cwd=directory, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def tarball(directory):
    galaxy(directory, "build", ROOT, "--output-path", directory / "dist")
    return next((directory / "dist").glob("*.tar.gz"))


def git_url(directory):
    """A repository of the files as they are now, committed or not."""
    repository = directory / "repository"
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text().split()]
    shutil.copytree(ROOT, repository, symlinks=True, ignore=shutil.ignore_patterns(".git", *ignored))
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--message=All"]):
        subprocess.run(["git", *arguments], cwd=repository, check=True, capture_output=True)
    return f"git+file://{repository}"


def install(directory, source):
    """Returns the environment in which this is the only copy of the collection."""
    galaxy(directory, "install", source, "--offline")
    return {"ANSIBLE_COLLECTIONS_PATH": str(directory / "collections")}
