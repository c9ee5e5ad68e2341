"""Where parallel work runs: threads of this process, or the workers of a Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pathlens.errors import Message, PathlensError, UsageError, warn

CONNECT_TIMEOUT_S = 10
SCHEDULER_GONE = "The scheduler has gone. Finished work is kept; run the command again."

Result = TypeVar("Result")


class TaskFailedError(PathlensError):
    """One task failed; the others can go on."""


@dataclass(frozen=True)
class Workers:
    #: An executor's or a Dask client's.
    submit: Callable[..., Any]
    #: What the cluster itself can raise for a task, with the advice to give.
    faults: dict[type[Exception], str]

    def start(self, work: Callable[..., Result], *arguments: object) -> Callable[[], Result]:
        """Returns a function that waits for the result, or raises `TaskFailedError`."""
        return partial(self._wait, self.submit(_attempt, partial(work, *arguments)))

    def _wait(self, future: Any) -> Any:
        try:
            result, problem = future.result()
        except (CancelledError, OSError):
            raise PathlensError(SCHEDULER_GONE) from None
        except tuple(self.faults) as error:
            advice = next(text for kind, text in self.faults.items() if isinstance(error, kind))
            raise TaskFailedError(advice) from None
        if problem is not None:
            raise TaskFailedError("$problem", problem=problem)
        return result


def _attempt(work: Callable[[], Result]) -> tuple[Result | None, Message | None]:
    """The result or the problem: a message always crosses the network, and others may not."""
    try:
        return work(), None
    except PathlensError as error:
        return None, error
    except OSError as error:
        advice = "Check for free space, and that every worker can reach this path."
        cause = error.strerror or type(error).__name__
        return None, Message(f"$path: {cause}. {advice}", path=error.filename or "A worker")
    except Exception as error:
        advice = "Ingest this set without workers to see where."
        return None, Message(f"A worker met $error. {advice}", error=repr(error))


@contextmanager
def start_workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Threads suffice on one machine, because the tracker and DuckDB release the GIL."""
    if scheduler is not None:
        with _cluster(scheduler) as workers:
            yield workers
        return
    threads = ThreadPoolExecutor(jobs or 1)
    try:
        yield Workers(threads.submit, {})
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise PathlensError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except ValueError as error:
        raise UsageError(
            "--scheduler: $cause. Give one like tcp://HOST:8786.", cause=error
        ) from None
    except OSError:
        raise PathlensError(
            "No Dask scheduler answers at $address. Start one with `dask scheduler`.",
            address=address,
        ) from None
    with _quiet_dask(), client:
        if not client.nthreads():
            warn(
                "$address has no workers yet. Waiting; start some with `dask worker`.",
                address=address,
            )
        faults = {
            distributed.KilledWorker: "Each worker that took it died. Give them more memory.",
            ImportError: "A worker cannot import pathlens. Install this release on every worker.",
        }
        try:
            yield Workers(partial(client.submit, pure=False), faults)
        except distributed.client.ClosedClientError:
            raise PathlensError(SCHEDULER_GONE) from None


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """It logs a traceback for each broken connection, of which the user is told in one line."""
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
