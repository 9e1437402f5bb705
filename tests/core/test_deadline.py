import pytest

from captionbench.core import deadline, progress
from captionbench.core.deadline import Clock, OutOfTime, until
from captionbench.core.progress import progress_bar


@pytest.fixture
def now(monkeypatch):
    now = [0.0]
    for module in (deadline, progress):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    return now


def work(now, items):
    """Each takes a second."""
    with progress_bar("work", items, "item") as bar:
        for _ in range(items):
            now[0] += 1
            bar.update()


def test_work_that_cannot_finish_is_stopped_long_before_the_end(now):
    with pytest.raises(OutOfTime), until(100) as watch:
        work(now, 200)
    assert (now[0], watch.items, watch.busy) == (11, 11, 11)


def test_work_that_just_fits_is_left_alone_and_so_is_work_after_the_block(now):
    with until(100) as watch:
        work(now, 100)
    work(now, 200)
    assert (watch.items, watch.is_whole) == (100, True)


def test_a_stopped_clock_leaves_out_a_download(now):
    clock = Clock(60, started=0)
    now[0] += 10
    with clock.stopped():
        now[0] += 500
    assert (clock.used, clock.left) == (10, 50)
