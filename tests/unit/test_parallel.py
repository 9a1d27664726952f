import threading

import pytest

from kubectl_safeapply.parallel import in_parallel


def test_of_two_failures_the_earlier_steps_is_raised_even_if_it_comes_last():
    has_failed = threading.Event()
    threads = []

    def first():
        assert has_failed.wait(30)
        threads[0].join()
        raise KeyError

    def second():
        threads.append(threading.current_thread())
        has_failed.set()
        raise ValueError

    with pytest.raises(KeyError):
        in_parallel(lambda step: step(), [first, second], 2)
