"""%%hpcprof, in a real IPython kernel."""

import os
import tempfile
from xml.etree import ElementTree

import pytest

from tests.support import need_modules


@pytest.fixture(scope="module")
def cell():
    need_modules("ipykernel", "jupyter_client")
    from jupyter_client import KernelManager

    # Socket paths are limited to about 100 bytes, which pytest's own folders can exceed.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        manager = KernelManager(
            transport="ipc", ip=f"{folder}/k", connection_file=f"{folder}/k.json"
        )
        manager.start_kernel(cwd=folder, env={**os.environ, "IPYTHONDIR": folder})
        client = manager.client()
        client.start_channels()

        def execute(code):
            """The content of the last message of each type."""
            messages = []
            client.execute_interactive(code, output_hook=messages.append, timeout=60)
            return {message["msg_type"]: message["content"] for message in messages}

        try:
            client.wait_for_ready(timeout=60)
            assert "error" not in execute("%load_ext hpcprof")
            yield execute
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def test_a_cell_is_measured_drawn_and_otherwise_unchanged(cell):
    shown = cell(
        "%%hpcprof --interval 0.01 m\n"
        "import time\n"
        "start = time.process_time()\n"
        "while (used := time.process_time() - start) < 0.3: pass\n"
        "here = %pwd\n"
        "6 * 7"
    )
    assert shown["execute_result"]["data"]["text/plain"] == "42"
    data = shown["display_data"]["data"]
    assert " busy, " in data["text/plain"]
    page = ElementTree.fromstring(data["text/html"])
    assert page.find("p").text == data["text/plain"]
    assert page.find("svg/path").get("d").count("H") > 5
    difference = cell("m.cpu_seconds - used")["execute_result"]["data"]["text/plain"]
    assert 0 <= float(difference) < 0.05


def test_a_failing_cell_shows_its_figures_and_its_own_error(cell):
    shown = cell("%%hpcprof\nvalue = 1 / 0")
    assert shown["error"]["ename"] == "ZeroDivisionError"
    assert "value" in "".join(shown["error"]["traceback"])
    assert " busy, " in shown["display_data"]["data"]["text/plain"]


def test_a_semicolon_hides_the_value(cell):
    assert "execute_result" not in cell("%%hpcprof\n42;")


@pytest.mark.parametrize("line", ["--interval 0", "--interval fast", "--nope", "a b"])
def test_a_mistake_in_the_options_runs_nothing(cell, line):
    shown = cell(f"%%hpcprof {line}\n1 / 0")
    assert "Usage: %%hpcprof" in shown["stream"]["text"]
    assert "error" not in shown
