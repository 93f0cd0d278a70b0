import re
import sys
from contextlib import suppress
from pathlib import Path

from harness.network import PATIENCE, wait_until

TASKS = Path(__file__).with_name("tasks.py")


def test_a_task_that_crashes_hangs_or_raises_is_started_again(network):
    parent = network.start(sys.executable, TASKS, network.folder, "crash", "hang", "raise_an_error")
    assert parent.popen.wait(PATIENCE) == 0
    assert "crash: its process was ended by a signal (Segmentation fault); trying again" in parent.log
    assert "hang: its process hung; trying again" in parent.log
    assert "raise_an_error: OSError: rtsp://***@camera.invalid broke; trying again" in parent.log
    assert set(re.findall(r"(\w+): working again", parent.log)) == {"crash", "hang", "raise_an_error"}
    assert "hunter2" not in parent.log


def test_a_task_that_hangs_does_not_outlive_its_killed_parent(network):
    parent = network.start(sys.executable, TASKS, network.folder, "hang").wait_for("\n")
    parent.stop()
    command_line = Path("/proc", re.search(r"hanging (\d+)", parent.log)[1], "cmdline")

    def is_running():
        with suppress(OSError):
            return command_line.read_text()

    wait_until(lambda: not is_running(), "the task to end")
