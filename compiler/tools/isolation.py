"""Runs a job in a forked child, so that it can crash or hang and leave its caller as it was."""

from __future__ import annotations

__lazy_modules__ = ["resource"]

import faulthandler
import os
import pickle
import resource
import select
import signal
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn


class Crashed(Exception):
    pass


def isolated[T](job: Callable[[], T], seconds: float, scratch: str) -> T:
    """What the job gives or raises; or else Crashed or TimeoutError. Its kernels and other files go in `scratch`."""
    if seconds <= 0:
        raise TimeoutError
    reading, writing = os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # Ctrl-C is for the parent alone.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # A deadlock is just one more hang.
        child = os.fork()
    if not child:
        _serve(job, seconds, scratch, writing)
    try:
        os.close(writing)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if not select.select([reading], [], [], seconds)[0]:
            raise TimeoutError
        with open(reading, "rb", closefd=False) as pipe:
            answer = pipe.read()
    finally:
        os.close(reading)
        os.kill(child, signal.SIGKILL)
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)  # The C compiler, if one runs.
        _, status = os.waitpid(child, 0)
    if not answer:
        raise Crashed(signal.strsignal(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else "it exited")
    outcome: T | Exception = pickle.loads(answer)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve(job: Callable[[], object], seconds: float, scratch: str, writing: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(int(seconds) + 2)  # In case the parent is killed.
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        tempfile.tempdir = os.environ["TMPDIR"] = os.environ["GEMMC_CACHE_DIR"] = scratch
        try:
            outcome = job()
        except Exception as error:
            outcome = error
        with open(writing, "wb") as pipe:
            pipe.write(pickle.dumps(outcome))
    finally:
        os._exit(0)
