"""Builds the two binaries. All that derives from the old one is cached outside the work tree."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tickwise" / "compare"
ENCODER = "tests/encoder/encode"


@dataclass
class Baseline:
    """The old binary. Its cache folder holds source/, recordings/, home/ and digests.json."""
    tickwise: Path
    folder: Path

    def encoder(self) -> Path:
        """Its own test encoder if it has one, since a newer one may write a newer format."""
        own = self.tickwise.parent / ENCODER
        return own if own.exists() else build(ROOT, ROOT / "build", ENCODER)

    def environment(self) -> dict[str, str]:
        return {"HOME": str(self.folder / "home"), "PATH": os.defpath, "LANG": "C.UTF-8",
                "TZ": "UTC", "TERM": "xterm"}


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True,
                          errors="replace", env=env)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps concurrent runs from creating `path` twice."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def build(source: Path, folder: Path, *targets: str) -> Path:
    """Returns the first target. A folder that is already configured keeps its options."""
    print(f"Building {folder}", file=sys.stderr)
    if not (folder / "build.ninja").exists():
        output_of("meson", "setup", folder, source)
    output_of("ninja", "-C", folder, "--quiet", *targets)
    return folder / targets[0]


def from_commit(name: str) -> Baseline:
    found = subprocess.run(["git", "-C", ROOT, "rev-parse", "--verify", "-q", f"{name}^{{commit}}"],
                           stdout=subprocess.PIPE, text=True)
    if found.returncode:
        sys.exit(f"{name} is neither a commit nor a file")
    commit = found.stdout.strip()
    folder = CACHE / commit[:16]
    with locked(folder):
        if not (folder / "built").exists():
            (folder / "source").mkdir(parents=True, exist_ok=True)
            output_of("git", "-C", ROOT, "archive", "-o", folder / "source.tar", commit)
            output_of("tar", "-xf", folder / "source.tar", "-C", folder / "source")
            (folder / "source.tar").unlink()
            build(folder / "source", folder / "build", "tickwise", ENCODER)
            (folder / "built").touch()
    return Baseline(folder / "build" / "tickwise", folder)


def from_binary(path: Path) -> Baseline:
    """Copies the fixtures: `annotate` prints their source, so an edit would outdate the cache."""
    folder = CACHE / f"binary-{file_digest(path)}"
    with locked(folder):
        if not (folder / "built").exists():
            for name in ("fixtures", "include"):
                shutil.copytree(ROOT / name, folder / "source" / name, dirs_exist_ok=True)
            (folder / "built").touch()
    return Baseline(path.resolve(), folder)


def baseline(name: str) -> Baseline:
    old = from_binary(Path(name)) if Path(name).is_file() else from_commit(name)
    for part in ("home", "recordings"):
        (old.folder / part).mkdir(exist_ok=True)
    return old
