import threading

import pytest

from upsight_sink.sr.runtime.workers import Workers


@pytest.mark.parametrize("rows", [1, 31, 32, 100])
@pytest.mark.parametrize("lead", [0, 16])
def test_bands_cover_every_row_once(rows, lead):
    seen = []
    Workers(3).bands(lambda start, stop: seen.extend(range(start, stop)), rows, lead=lead)
    assert sorted(seen) == list(range(rows))


def test_items_run_side_by_side_and_keep_their_order():
    together = threading.Barrier(3, timeout=60)
    assert Workers(3).map(lambda item: (together.wait(), item)[1], "abc") == ["a", "b", "c"]


def test_items_that_split_get_equal_shares_of_the_threads():
    workers, together = Workers(8), threading.Barrier(8, timeout=60)

    def bands(_):
        seen = []
        workers.bands(lambda start, stop: (together.wait(), seen.append(start)), 400)
        return sorted(seen)

    assert workers.map(bands, "ab") == [[0, 100, 200, 300]] * 2


def test_jobs_that_fill_the_pool_can_still_split_their_work():
    workers = Workers(2)
    jobs = [workers.submit(lambda: sum(workers.map(abs, range(-5, 0)))) for _ in range(8)]
    assert [job.result(60) for job in jobs] == [15] * 8


def test_an_error_in_any_share_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Workers(2).map(lambda item: 1 / item, [1, 2, 0, 3])


def test_a_job_that_fails_leaves_its_thread_working():
    workers = Workers(1)
    assert isinstance(workers.submit(lambda: 1 / 0).exception(60), ZeroDivisionError)
    assert workers.submit(lambda: 7).result(60) == 7


def test_the_threads_of_a_forgotten_pool_end():
    together = threading.Barrier(3, timeout=60)
    threads = Workers(3).map(lambda _: (together.wait(), threading.current_thread())[1], range(3))
    for helper in set(threads) - {threading.current_thread()}:
        helper.join(60)
        assert not helper.is_alive()
