"""A child process that cannot outlive its parent, and is started again if it dies."""

import contextlib
import logging
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

_LONGEST_PAUSE_SECONDS = 8
_STEADY_AFTER_SECONDS = 10
_GRACE_SECONDS = 20
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)

log = logging.getLogger(__name__)


@dataclass
class Child:
    """The child's standard input is its lifeline: it must exit once that pipe closes.

    Unlike a signal handler, that works after `kill -9`, and unlike prctl, on macOS too.
    """

    name: str
    command: list[str]
    folder: Path
    environment: dict[str, str]
    inherited: tuple[int, ...]
    greeting: bytes = b""  # Sent on standard input, where `ps` cannot see it.
    crash_variable: str = ""  # After a crash this variable names the signal, to turn off the GPU.
    process: subprocess.Popen[bytes] = field(init=False)
    _started_at: float = 0
    _restart_at: float | None = None
    _pause_seconds: float = 0.25
    _was_asked_to_stop: bool = False

    def start(self) -> None:
        self.process = subprocess.Popen(
            self.command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            bufsize=0,
            pass_fds=self.inherited,
            # Ctrl-C reaches only the parent, which stops them in order. A session of its own would
            # do that too, but Linux shares the processor out by session, whatever the niceness.
            process_group=0,
        )
        self._started_at, self._restart_at = time.monotonic(), None
        if self.process.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(self.greeting)

    def keep_alive(self) -> None:
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self.start()
        elif (code := self.process.poll()) is not None:
            self._cut_lifeline()
            self._note_first_crash()
            steady = now - self._started_at > _STEADY_AFTER_SECONDS
            pause = 0.5 if steady else min(2 * self._pause_seconds, _LONGEST_PAUSE_SECONDS)
            log.error("The %s exited with status %d; restarting in %g s.", self.name, code, pause)
            self._pause_seconds, self._restart_at = pause, now + pause

    def restart_after_first_crash(self) -> bool:
        """For start-up, where any other exit is fatal. Returns whether it restarted the child."""
        if is_first := self._note_first_crash():
            log.error("The %s crashed as it started; trying once more.", self.name)
            self._cut_lifeline()
            self.start()
        return is_first

    def ask_to_stop(self) -> None:
        if not self._was_asked_to_stop:  # A second signal might find the handler gone.
            self._was_asked_to_stop = True
            self.process.terminate()

    def stop(self) -> None:
        self.ask_to_stop()
        try:
            self.process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._cut_lifeline()

    def _note_first_crash(self) -> bool:
        number, variable = -(self.process.returncode or 0), self.crash_variable
        if not variable or variable in self.environment or number not in _CRASHES:
            return False
        self.environment = self.environment | {variable: signal.Signals(number).name}
        return True

    def _cut_lifeline(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()
