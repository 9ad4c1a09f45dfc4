import queue
import threading

from labwatt.core.background import repeating_in_thread

AN_HOUR_SECONDS = 3600


def test_work_goes_on_while_there_is_more_survives_a_failure_and_can_be_woken(caplog):
    outcomes, steps, wake = [True, ValueError(), False], queue.Queue(), threading.Event()

    def step():
        outcome = outcomes.pop(0)
        steps.put(threading.current_thread())
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def finish():
        steps.put(threading.current_thread())

    with repeating_in_thread(step, AN_HOUR_SECONDS, name="test", wake=wake, finish=finish):
        threads = [steps.get(timeout=60), steps.get(timeout=60)]
        wake.set()
        threads.append(steps.get(timeout=60))
    threads.append(steps.get_nowait())
    assert [thread.name for thread in threads] == ["test"] * 4
    assert [record.work for record in caplog.records] == ["test"]
