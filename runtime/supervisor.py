"""Starts the processes of a server, keeps them running, and stops them in order."""

import os
import select
import shutil
import signal
import sys
import threading
import time
from contextlib import ExitStack
from typing import Self

from ..index import CRASH_VARIABLE
from . import private_redis
from .preflight import check_access, free_ports, lock_folder, with_key_from_file
from .process import Child
from .reporting import UserError, start_logging
from .settings import SHARED_FOLDER, Settings

_ROLES = {
    "all": ("worker", "builder", "trainer"),
    "server": ("worker",),
    "trainer": ("exporter", "builder", "trainer"),
}
_METRICS_FOLDER = "metrics"
_POLL_SECONDS = 0.2
# Requests are parallel already, and the trainer sets its own number of threads.
_CHILD_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PROMETHEUS_MULTIPROC_DIR": _METRICS_FOLDER,
}
# Or glibc would keep a heap for every few threads, and fault in fresh pages for each long history.
_WORKER_MALLOC = {
    "MALLOC_ARENA_MAX": "2",
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
# With one heap, what a replaced learner frees is of use to the thread that builds the next.
_MALLOC = {"worker": _WORKER_MALLOC, "trainer": {"MALLOC_ARENA_MAX": "1"}}


class Supervisor:
    """Entering returns once calls are answered. SIGTERM and SIGHUP act like Ctrl-C."""

    def __init__(self, settings: Settings, log_level: int) -> None:
        if settings.role != "all" and not settings.redis_url:
            raise UserError(f"--role {settings.role} needs --redis-url, to reach the other half.")
        self.settings = settings
        self._log_level = log_level
        self._children: list[Child] = []
        self._stopping = threading.Event()
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        start_logging("supervisor", self._log_level, self.settings.secrets())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not is_under_nohup:
                signal.signal(number, self._interrupt)
        with ExitStack() as cleanup:
            self._start(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._cleanup.close()
        return kind is KeyboardInterrupt

    def banner(self) -> str:
        settings = self.settings
        http = (
            f"{'https' if settings.tls_cert else 'http'}://{settings.address(settings.http_port)}"
        )
        if settings.role == "trainer":
            return f"Tiderank is training: metrics at {http}/metrics"
        return (
            f"Tiderank is serving: gRPC at {settings.address(settings.grpc_port)}, HTTP at {http}"
        )

    def wait(self) -> None:
        """Block until a signal arrives."""
        while True:
            time.sleep(1)

    def _start(self, cleanup: ExitStack) -> None:
        settings = _resolved(self.settings)
        redis_command = None if settings.redis_url else private_redis.redis_command()
        lock = lock_folder(settings.data_dir)
        cleanup.callback(os.close, lock)
        os.umask(0o077)
        self.settings = settings = with_key_from_file(settings)
        for scratch in (_METRICS_FOLDER, SHARED_FOLDER):
            shutil.rmtree(settings.data_dir / scratch, ignore_errors=True)
            (settings.data_dir / scratch).mkdir()
        reports, report_to = os.pipe()

        def launch(child: Child) -> None:
            child.start()
            cleanup.callback(child.stop)
            self._children.append(child)

        if redis_command:
            folder = settings.data_dir / private_redis.FOLDER
            folder.mkdir(exist_ok=True)
            launch(Child("Redis", redis_command, folder, dict(os.environ), (lock,)))
        front, *background = _ROLES[settings.role]
        count = settings.workers if front == "worker" else 1
        fronts = [self._python_child(front, lock, report_to) for _ in range(count)]
        for child in fronts:
            launch(child)
        for child in fronts:  # All are told before any is waited for, so that they drain at once.
            cleanup.callback(child.ask_to_stop)
        self._await_reports(reports, count)
        for role in background:
            launch(self._python_child(role, lock, report_to))
        watcher = threading.Thread(target=self._watch, daemon=True)
        watcher.start()
        cleanup.callback(watcher.join)
        cleanup.callback(self._stopping.set)

    def _python_child(self, role: str, lock: int, report_to: int) -> Child:
        module = f"{__package__}.children"
        command = [sys.executable, "-P", "-m", module, role, str(report_to), str(self._log_level)]
        environment = _MALLOC.get(role, {}) | dict(os.environ) | _CHILD_VARIABLES
        greeting = self.settings.model_dump_json().encode() + b"\n"
        # FAISS aborts on a CUDA error, and on the same GPU would do so after every restart.
        devices = {"worker": self.settings.search_device, "builder": self.settings.device}
        variable = "" if devices.get(role, "cpu") == "cpu" else CRASH_VARIABLE
        folder, inherited = self.settings.data_dir, (lock, report_to)
        return Child(role, command, folder, environment, inherited, greeting, variable)

    def _await_reports(self, reports: int, count: int) -> None:
        """Each worker or exporter writes one line: empty when it is ready, or why it gave up."""
        while count > 0:
            has_ended = [child for child in self._children if child.process.poll() is not None]
            if select.select([reports], [], [], 0 if has_ended else _POLL_SECONDS)[0]:
                lines = os.read(reports, 4096).decode(errors="replace")
                if problem := lines.strip():
                    raise UserError("\n".join(dict.fromkeys(problem.splitlines())))
                count -= len(lines)
            elif has_ended:
                if (child := has_ended[0]).restart_after_first_crash():
                    continue
                where = child.folder / "redis.log" if child.name == "Redis" else "the log above"
                raise UserError(f"The {child.name} process could not start; see {where}.")

    def _watch(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            for child in self._children:
                child.keep_alive()

    def _interrupt(self, *_: object) -> None:
        if not self._stopping.is_set():  # A second signal must not cut the orderly stop short.
            self._stopping.set()
            raise KeyboardInterrupt


def _resolved(settings: Settings) -> Settings:
    """With real ports, and with paths that hold in the children's working folder."""
    check_access(settings)
    names = ["http_port"] if settings.role == "trainer" else ["grpc_port", "http_port"]
    ports = free_ports(settings.host, {name: getattr(settings, name) for name in names})
    return settings.with_absolute_paths().model_copy(update=ports)
