import logging
import os
import socket

import pytest

from emitprint.errors import EmitprintError, InputError, UsageError
from emitprint.workers import Workers


def outcomes(jobs, tasks):
    def work(task):
        if task == "dies":
            os._exit(1)
        if task == "bad file":
            raise InputError("a.cu8", "is empty")
        logging.getLogger("emitprint.test").warning("doing %s", task)
        return 12 // task

    with Workers(jobs) as workers:
        return dict(workers.spread(work, tasks))


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_failure_is_an_outcome_and_messages_come_back(jobs, caplog):
    found = outcomes(jobs, [1, 0, "bad file", 4])
    assert {task: outcome.result for task, outcome in found.items()} == {
        1: 12,
        0: None,
        "bad file": None,
        4: 3,
    }
    assert found[0].failure.startswith("ZeroDivisionError")
    assert found["bad file"].failure == "a.cu8: is empty"
    assert found[4].messages == ((logging.WARNING, "doing 4"),)
    assert not caplog.records


def test_a_task_that_kills_its_process_fails_alone():
    found = outcomes(2, [1, 2, "dies", 3, 4, 6])
    assert "died" in found.pop("dies").failure
    assert {task: outcome.result for task, outcome in found.items()} == {1: 12, 2: 6, 3: 4, 4: 3, 6: 2}


def test_tasks_are_drawn_as_they_are_needed():
    tasks = iter(range(100))
    with Workers(1) as workers:
        next(workers.spread(abs, tasks))
    assert next(tasks) == 1


@pytest.mark.parametrize("choice", [(0, None), (2, "tcp://127.0.0.1:1")])
def test_wrong_choices(choice):
    with pytest.raises(UsageError):
        Workers(*choice)


def test_an_absent_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("emitprint.workers._PATIENCE_S", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(EmitprintError, match="no Dask scheduler answers"):
            Workers(cluster=f"tcp://127.0.0.1:{unheard.getsockname()[1]}")
