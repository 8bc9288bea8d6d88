"""The page of a real job of commands."""

from tests.support import hpcprof, write

PAST_THE_EDGE = "cells => cells.filter(c => c.getBoundingClientRect().right > innerWidth).length"


def test_its_commands_show_on_a_phone_and_its_lines_are_not_read_as_python(show):
    script = write("job.sh", "yes sorted " + "long-word " * 6 + "| sleep 1.5\ntrue\n")
    hpcprof("run", "-q", "bash", script)
    page = show(hpcprof("report", "--format", "html").stdout, width=340)
    for table in ("#commands", "#core_time", "#waits"):
        cells = page.locator(f"{table} td:visible")
        assert cells.count() > 0 and cells.evaluate_all(PAST_THE_EDGE) == 0, table
    assert "yes sorted" in page.inner_text("#hot-lines")
    assert page.locator("#hot-lines .constant", has_text="sorted").count() == 0
    assert page.inner_text("#verdict .legend").startswith("Core time")
