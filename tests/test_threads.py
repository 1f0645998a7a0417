import threading

import pytest

from emitprint.threads import one_ahead


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_one_ahead_keeps_the_order(count):
    assert list(one_ahead(str, iter(range(count)))) == [str(number) for number in range(count)]


def test_the_next_piece_is_done_while_the_caller_holds_this_one():
    done = [threading.Event() for _ in range(3)]
    results = one_ahead(threading.Event.set, done)
    next(results)
    assert done[1].wait(10)
    results.close()
    assert not done[2].is_set()


def test_a_failure_comes_after_every_result_before_it():
    results = one_ahead(lambda number: 6 // number, [3, 2, 0, 1])
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_no_thread_outlives_a_caller_that_stops_early():
    results = one_ahead(lambda _: threading.current_thread(), range(9))
    first, second = next(results), next(results)
    results.close()
    assert first is threading.current_thread()
    assert not second.is_alive()
