"""Each thread's time, and the work that it alone did."""

from hpcprof.agent.native.binaries import Function
from hpcprof.agent.native.threads import MOST_LIVING, MOST_ROWS, Threads

SERIAL, LOOP = Function("serial", "working"), Function("loop", "working")


def work(threads, pid, tid, function, seconds):
    thread = threads.living.get(tid) or threads.start(pid, tid)
    thread.seconds += seconds
    threads.worked(thread, function, seconds)


def test_a_function_stops_being_one_threads_own_when_another_of_its_process_works_there():
    threads = Threads()
    for pid, tid, function, seconds in [(1, 1, SERIAL, 3), (1, 1, LOOP, 9), (5, 5, SERIAL, 2)]:
        work(threads, pid, tid, function, seconds)
    work(threads, 1, 2, LOOP, 1)
    threads.end([2])
    work(threads, 1, 1, LOOP, 1)
    assert threads.rows() == [(1, True, 13, 0, 3), (5, True, 2, 0, 2), (1, False, 1, 0, 0)]


def test_the_busiest_outlast_any_number_of_brief_threads():
    threads = Threads()
    work(threads, 1, 1, SERIAL, 50)
    work(threads, 1, 2, LOOP, 40)
    threads.end([2])
    for tid in range(10, 10 + 4 * MOST_LIVING):
        work(threads, 1, tid, Function(str(tid), "working"), 0.02)
        threads.end([tid] * (tid % 2))  # the others' ends go unreported
    rows = threads.rows()
    assert [row.alone_seconds for row in rows[:2]] == [50, 40]
    assert len(rows) == MOST_ROWS < len(threads.living) <= MOST_LIVING
