"""A child process that cannot outlive this one."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

# The shell becomes the program and leaves behind a watcher of our end of a pipe, which closes however we end.
# PR_SET_PDEATHSIG would be Linux only, and fires as soon as the starting *thread* ends.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null'


class Tethered:
    """A running program with its output appended to `log`, or to ours. Ctrl-C does not reach it: its owner stops it."""

    def __init__(
        self, command: Sequence[str], log: Path | None, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        self.log = log or Path(os.devnull)
        if os.name == "posix":
            command = ["/bin/sh", "-c", _TETHER, "sh", *command]
        with log.open("ab") if log else nullcontext() as output:
            self._log_start = output.tell() if output else 0
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=env, cwd=cwd, start_new_session=True
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def status(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._process.poll()

    def output(self) -> str:
        """What this run has written so far."""
        with self.log.open("rb") as file:
            file.seek(self._log_start)
            return file.read().decode(errors="replace")

    def terminate(self) -> None:
        """Ask it to end, without waiting."""
        self._process.terminate()

    def end(self, grace: float = 0) -> None:
        """Give it `grace` seconds to end by itself, then kill it and whatever it started."""
        try:
            self._process.wait(grace)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._process.kill()
            self._process.wait()
            if self._process.stdin:
                self._process.stdin.close()
