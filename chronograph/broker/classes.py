"""An archive of a Java program's classes, parsed and verified, which halves the time that it takes to start.

The first run on a machine lists the classes that it loads, and the archive is made from that list. Java checks an
archive before it uses one, and starts without it if it does not fit.
"""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from chronograph.broker.java import cache_file, jars, java_command, java_version


class ClassArchive:
    def __init__(self, coordinates: Sequence[str], options: Sequence[str], listing: Path) -> None:
        """`options` are those that every run gives the JVM."""
        versions = [f"{jar} {jar.stat().st_mtime_ns}" for jar in jars(coordinates)]
        self._path = cache_file([java_version(), *versions], ".jsa")
        self._coordinates = coordinates
        self._options = options
        self._listing = listing

    def options(self) -> list[str]:
        """What makes the next run use the archive, or else list its classes."""
        if self._path.exists():
            return [f"-XX:SharedArchiveFile={self._path}", "-XX:+VerifySharedSpaces"]
        return [f"-XX:DumpLoadedClassList={self._listing}"]

    def build(self) -> None:
        """Archive what the program has loaded so far, unless that is done or another process is doing it."""
        with suppress(Timeout), FileLock(self._path.with_suffix(".lock"), blocking=False):
            if self._path.exists() or not self._listing.exists():
                return
            print("Preparing quicker starts (needed only once)", file=sys.stderr)
            listing, draft = self._path.with_suffix(".classes"), self._path.with_suffix(".draft")
            listed = self._listing.read_bytes()
            listing.write_bytes(listed[: listed.rfind(b"\n") + 1])  # The program is still writing.
            dump = ["-Xshare:dump", f"-XX:SharedClassListFile={listing}", f"-XX:SharedArchiveFile={draft}"]
            # A dump runs no class, so any name will do.
            command = java_command(self._coordinates, "none", options=[*self._options, *dump])
            if subprocess.run(command, capture_output=True).returncode == 0:
                draft.replace(self._path)
            listing.unlink()
