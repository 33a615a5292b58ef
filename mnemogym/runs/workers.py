"""Where work is done: on local cores, or on a Dask cluster."""

import importlib
import os
import pickle
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from uuid import uuid4

from mnemogym import registry
from mnemogym.envs import PARADIGMS
from mnemogym.errors import AgentError, UsageError, install_hint
from mnemogym.progress import track
from mnemogym.settings import check_whole

T = TypeVar("T")
Task = Callable[[], Any]

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_CONNECT_SECONDS = 10
_KILLED = (
    "A worker was killed, perhaps for lack of memory. Finished work is kept: repeat the command, "
    "with fewer `jobs=` if memory was the cause."
)


@dataclass(frozen=True)
class Workers:
    """How work is parallelised. Results do not depend on these choices.

    Attributes:
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        shard: Split the work into n parts and do only part i, written `i/n` with i from 0 to n-1.
        progress: Show progress bars and messages.
    """

    jobs: int | None = None
    scheduler: str | None = None
    shard: str | None = None
    progress: bool = True

    _call: ClassVar[str] = ""

    def for_one_call(self) -> "Workers":
        """Return workers that load the user's code only once, for many short rounds of tasks."""
        workers = replace(self)
        object.__setattr__(workers, "_call", self._call or uuid4().hex)
        return workers

    def part(self) -> tuple[int, int]:
        """Return i and n of the shard."""
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", "0/1" if self.shard is None else self.shard)
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(f"Cannot read `shard=` {self.shard}. Write i/n, with i from 0 to n-1.")
        return int(match[1]), int(match[2])

    def share(self, parts: Sequence[T]) -> Sequence[T]:
        """Return this shard's parts."""
        index, count = self.part()
        return parts[index::count]

    def check(self, device: str = "cpu") -> None:
        """Refuse bad values, and a cluster or a device that is not there. Call it before work."""
        if self.jobs is not None:
            check_whole("jobs", self.jobs, 1, 1024)
        self.part()
        if self.scheduler:
            self._connect().close()
        elif device == "cuda":
            import torch

            if not torch.cuda.is_available():
                raise UsageError("PyTorch finds no GPU here. Set `device=` to cpu.")

    def say(self, note: str) -> None:
        """Show a note beside the progress."""
        if self.progress:
            print(note, file=sys.stderr, flush=True)

    def run(self, tasks: Sequence[Task], description: str = "") -> list[Any]:
        """Call each task with one thread, and return what they return, in order.

        Progress is shown if there is a description.
        """
        if not tasks:
            return []
        tasks = [partial(_numbered, number, task) for number, task in enumerate(tasks)]
        if self.scheduler:
            finished = self._on_cluster(tasks)
        elif (jobs := min(self.jobs or _cores(), len(tasks))) > 1:
            finished = on_processes(tasks, jobs, self._call)
        else:
            finished = _here(tasks)
        with closing(finished):
            shown = self.progress and description
            results = dict(track(finished, len(tasks), description) if shown else finished)
        return [results[number] for number in range(len(tasks))]

    def _on_cluster(self, tasks: Sequence[Task]) -> Generator[Any, None, None]:
        with self._connect() as client:
            from distributed import KilledWorker, as_completed

            futures = [client.submit(call, pure=False) for call in _for_workers(tasks, self._call)]
            try:
                for future in as_completed(futures, loop=client.loop):
                    yield future.result()
            except KilledWorker as error:
                raise AgentError(_KILLED) from error

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ModuleNotFoundError as error:
            raise UsageError(f"`scheduler=` needs Dask. {install_hint('cluster')}") from error
        try:
            return Client(self.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {self.scheduler}. Start one with `dask scheduler`."
            ) from error


def on_processes(
    tasks: Sequence[Task], jobs: int = 2, call: str = ""
) -> Generator[Any, None, None]:
    """Yield the tasks' results as other processes finish them."""
    import joblib
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    call = call or uuid4().hex
    # Other arguments make joblib start new processes, which an edit to our own package needs.
    start = {"initializer": _follow, "initargs": (os.getpid(), _last_edit(call))}
    # Without the variable, a starting worker imports its libraries from the working folder first.
    with (
        _variables({"PYTHONSAFEPATH": "1"}),
        joblib.parallel_config("loky", inner_max_num_threads=1, **start),
    ):
        pool = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
        try:
            yield from pool(joblib.delayed(each)() for each in _for_workers(tasks, call))
        except TerminatedWorkerError as error:
            raise AgentError(_KILLED) from error


def _numbered(number: int, task: Task) -> tuple[int, Any]:
    return number, task()


def _cores() -> int:
    import joblib

    return joblib.cpu_count()


def _here(tasks: Sequence[Task]) -> Generator[Any, None, None]:
    with one_thread():
        for task in tasks:
            yield task()


def _follow(parent: int, last_edit: int) -> None:
    """In a worker: ignore Ctrl-C, and exit when the main process ends for any reason."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == first:
            time.sleep(0.2)
        os._exit(1)

    first = parent if os.name == "posix" else os.getppid()  # Windows starts through a launcher
    threading.Thread(target=watch, daemon=True).start()


@lru_cache(8)
def _last_edit(call: str) -> int:
    """Return when our own package had last been edited, as of the start of a call."""
    package = Path(registry.__file__).parent
    files = () if registry.is_installed(package) else package.rglob("*.py")
    return max((file.stat().st_mtime_ns for file in files), default=0)


_PROCESS = uuid4().hex
_LOADED = _last_edit(_PROCESS)
_OWN_PATH = list(sys.path)
_ADOPTING = threading.Lock()
_adopted: set[str] = set()


@dataclass(frozen=True)
class _Caller:
    """The state of the calling process that a worker must adopt."""

    process: str
    call: str  # new whenever the user's code may have changed
    folder: Path
    path: list[str]
    paradigms: dict[str, str]
    objects: dict[str, Any]

    def adopt(self) -> None:
        with _ADOPTING:
            if self.process == _PROCESS:  # a Dask worker that is a thread of the caller
                return
            os.chdir(self.folder)  # relative paths and the user's own modules are there
            if self.call in _adopted:
                return
            if _last_edit(self.call) != _LOADED:
                raise UsageError(
                    "A file of mnemogym has been edited since the workers started, so its old "
                    "code would run. Restart any Dask workers, and repeat the command."
                )
            _adopted.add(self.call)
            sys.path[:] = dict.fromkeys([*self.path, *_OWN_PATH])
            _forget_own_modules()
            PARADIGMS.paths |= self.paradigms
            registry.unpack(self.objects)


def _for_workers(tasks: Sequence[Task], call: str) -> Iterator[Task]:
    import cloudpickle

    path = [entry for entry in sys.path if not registry.is_installed(entry)]
    caller = _Caller(
        _PROCESS, call or uuid4().hex, Path.cwd(), path, dict(PARADIGMS.paths), registry.pack()
    )
    # A task is unpickled only after the worker has forgotten the modules of earlier calls.
    return (partial(_call, caller, cloudpickle.dumps(task)) for task in tasks)


def _call(caller: _Caller, task: bytes) -> Any:
    caller.adopt()
    with one_thread():
        return pickle.loads(task)()


def _forget_own_modules() -> None:
    """Unload the user's modules: workers outlive a call, and the files may have been edited."""
    specs: dict[str, Any] = {
        name: getattr(module, "__spec__", None) for name, module in list(sys.modules.items())
    }
    own = {name: spec.origin for name, spec in specs.items() if getattr(spec, "has_location", 0)}
    own = {name: file for name, file in own.items() if not registry.is_installed(file)}
    # Compiled code cannot be imported twice.
    kept = {name.partition(".")[0] for name, file in own.items() if not file.endswith(".py")}
    for name in own:
        if name.partition(".")[0] not in {*kept, "mnemogym", "__main__", "__mp_main__"}:
            del sys.modules[name]
    importlib.invalidate_caches()
    warnings.filterwarnings("ignore", ".*Overriding environment")  # as a module registers again


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit numerical libraries to one thread, including those that are loaded later."""
    from threadpoolctl import threadpool_limits

    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if hasattr(torch, "get_num_threads") and torch else None
    try:
        with _variables(_ONE_THREAD), threadpool_limits(1):
            if torch and threads:
                torch.set_num_threads(1)
            yield
    finally:
        if torch and threads:
            torch.set_num_threads(threads)


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
