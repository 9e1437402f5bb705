"""Train several small decoders at once, each in a process of one thread.

Such a decoder is bound by the number of its operators, so a second thread does little for it.
"""

import io
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from captionbench.core.deadline import WATCH
from captionbench.core.errors import UserError
from captionbench.core.process import start_as_worker_of
from captionbench.decoders.registry import DECODERS
from captionbench.experiment.plan import Plan, Task, steps_by_task
from captionbench.experiment.steps.train import Train

WIDEST, MOST_PROCESSES = 128, 8
LEAST_UPDATES = 300  # Fewer would not repay the start of a process.
Make = Callable[[Path, Path], None]


def trainings_beside(plan: Plan, task: Task) -> list[Task]:
    """Those on the same features, with itself, if it is one of the plan's trainings."""
    alike = [t for t in plan.tasks if t.stage == "train" and t.subject[:1] == task.subject[:1]]
    return alike if task in alike else []


def train_in_parallel(tasks: Sequence[Task], only: Sequence[Task] = ()) -> None:
    """Put the small models of these tasks, or `only` those of some of them, into the store.

    Whether they count as several does not depend on what is stored. So a run that was stopped goes
    on with the same threads, and ends with the same models.
    """
    if len(steps := _first_phases(tasks)) < 2 or WATCH.get():  # It cannot see into a process.
        return
    if not (due := [step for step in _first_phases(only or tasks) if not step.is_done()]):
        return
    import torch

    from captionbench.core.hardware import pick_device

    bench, threads = due[0].bench, torch.get_num_threads()
    if threads < 2 or pick_device(bench.runtime.device).type != "cpu":
        return
    if len(small := list(filter(_is_small, steps))) > 1:
        bench.begin_work()
        left = {step.key().digest: step for step in due if step in small and not step.is_done()}
        if left:
            _train(list(left.values()), min(len(left), threads, MOST_PROCESSES))


def _first_phases(tasks: Sequence[Task]) -> list[Train]:
    by_task = steps_by_task([task for task in tasks if task.stage == "train"])
    steps = (step for own in by_task.values() for step in own if isinstance(step, Train))
    return list(dict.fromkeys(steps))


def _is_small(step: Train) -> bool:
    """Another process would not know a plug-in."""
    if step.decoder.is_lora or DECODERS[step.decoder.name].plugin:
        return False
    setup, photos = step.setup(), len(step.fold.data.captions("train"))
    updates = setup.recipe.epochs * math.ceil(photos / setup.recipe.batch_images)
    return setup.config.hidden_size <= WIDEST and updates >= LEAST_UPDATES


def _train(steps: Sequence[Train], count: int) -> None:
    """A thread for each process holds its step's lock, and stores what it has made."""
    from loky import BrokenProcessPool, ProcessPoolExecutor

    bench = steps[0].bench
    runtime = replace(bench.runtime, memory_gb=bench.runtime.memory_gb / count)
    start = partial(_start, os.getpid())
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    processes = ProcessPoolExecutor(count, initializer=start, env=one_thread)
    threads = ThreadPoolExecutor(count)
    told = f"Training {len(steps)} small model(s), {count} at a time."
    print(f"{told} Each is listed when it is done.", flush=True)
    try:
        work = [(s.key(), partial(_in, processes, s.work(runtime)), s.label) for s in steps]
        for stored in as_completed([threads.submit(bench.store.get, *one) for one in work]):
            stored.result()
    except BrokenProcessPool as error:
        raise UserError(
            "A process that trained a model was killed or crashed. Most often the system ran out "
            "of memory: close other programs, or lower the variable OMP_NUM_THREADS, which limits "
            "the processes. Then run the same command again, which goes on from what was finished."
        ) from error
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        processes.shutdown(kill_workers=True)
        threads.shutdown()


def _start(owner: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the owner, which then ends it.
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed process would leak.
    start_as_worker_of(owner)


def _in(processes: Executor, make: Make, folder: Path, progress: Path) -> None:
    sys.stderr.write(processes.submit(_said_by, make, folder, progress).result())


def _said_by(make: Make, folder: Path, progress: Path) -> str:
    """With only the last state of its progress bar."""
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        make(folder, progress)
    return "\n".join(line.rpartition("\r")[2] for line in said.getvalue().split("\n"))
