"""Where work is done: on local cores, or on a Dask cluster."""

import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import joblib
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from threadpoolctl import threadpool_limits

from mnemogym.envs import PARADIGMS
from mnemogym.errors import UsageError
from mnemogym.runs.job import check_whole

T = TypeVar("T")
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """Who does the work. The numbers never depend on it.

    Attributes:
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        shard: i/n, to do only the i-th of n parts of the work, counted from 0.
        progress: Show how far the work is.
    """

    jobs: int | None = None
    scheduler: str | None = None
    shard: str | None = None
    progress: bool = True

    def share(self, parts: Sequence[T]) -> Sequence[T]:
        """Return this shard's parts."""
        if self.shard is None:
            return parts
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", self.shard)
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(f"Cannot read --shard {self.shard}. Write i/n, with i from 0 to n-1.")
        return parts[int(match[1]) :: int(match[2])]

    def check(self, device: str = "cpu") -> None:
        """Refuse bad values, and a cluster or a device that is not there. Call it before work."""
        if self.jobs is not None:
            check_whole("jobs", self.jobs, 1, 1024)
        self.share([])
        if self.scheduler:
            self._connect().close()
        elif device == "cuda":
            import torch

            if not torch.cuda.is_available():
                raise UsageError("PyTorch finds no GPU here. Leave out --device cuda.")

    def run(self, tasks: Sequence[Callable[[], Any]], description: str) -> None:
        """Call each task with one thread, under a progress bar. Tasks store their own results."""
        if not tasks:
            return
        calls = [partial(_call, task, Path.cwd(), dict(PARADIGMS.paths)) for task in tasks]
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(
            *columns, console=Console(stderr=True), disable=not self.progress
        ) as progress:
            finished = self._on_cluster(calls) if self.scheduler else self._locally(calls)
            for _ in progress.track(finished, len(calls), description=description):
                pass

    def _locally(self, calls: Sequence[Callable[[], None]]) -> Iterator[None]:
        jobs = min(self.jobs or joblib.cpu_count(), len(calls))
        # Ctrl-C stops this process, which ends the workers. They would print tracebacks.
        deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        with joblib.parallel_config("loky", inner_max_num_threads=1, **deaf):
            pool = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
            yield from pool(joblib.delayed(call)() for call in calls)

    def _on_cluster(self, calls: Sequence[Callable[[], None]]) -> Iterator[None]:
        with self._connect() as client:
            from distributed import as_completed

            futures = [client.submit(call, pure=False) for call in calls]
            for future in as_completed(futures, loop=client.loop):
                yield future.result()

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ModuleNotFoundError as error:
            raise UsageError("--scheduler needs Dask. Install the extra `cluster`.") from error
        try:
            return Client(self.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {self.scheduler}. Start one with `dask scheduler`."
            ) from error


def _call(task: Callable[[], Any], folder: Path, paradigms: dict[str, str]) -> None:
    os.chdir(folder)  # relative paths and the user's own modules are there
    PARADIGMS.paths |= paradigms
    with _one_thread():
        task()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Limit the libraries that are loaded, and through the variables those that will be."""
    variables = {name: os.environ.get(name) for name in _THREADS}
    os.environ.update(dict.fromkeys(_THREADS, "1"))
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if hasattr(torch, "get_num_threads") and torch else None
    try:
        with threadpool_limits(1):
            if torch and threads:
                torch.set_num_threads(1)
            yield
    finally:
        if torch and threads:
            torch.set_num_threads(threads)
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
