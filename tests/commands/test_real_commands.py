"""Real commands, against the times that the shell measured for them."""

import sys
from pathlib import Path

import pytest

from tests.support import hpcprof, report_json, two_cpus, write

JOB = f"""
    #!/bin/bash
    TIMEFORMAT='%R %U %S'
    time seq 5000000 | gzip -9 > /dev/null
    time sleep 2
    time for i in 1 2 3; do
        env TOKEN=hunter2hunter2 awk 'BEGIN {{ for (i = 0; i < 6000000; i++) s += sin(i) }}'
    done
    time {sys.executable} -c '
    import os, time
    held = b"x" * (200 << 20)
    if [os.fork() for _ in range(2)].count(0): time.sleep(2); os._exit(0)
    time.sleep(2.2)'
    """


@two_cpus
def test_each_command_has_its_own_time_cores_idle_time_and_memory():
    write("job.sh", JOB).chmod(0o755)
    timed = hpcprof("run", "-q", "-c", "2", "--interval", "0.25", "./job.sh").stderr
    pipeline, sleep, loop, _ = ([*map(float, line.split())] for line in timed.splitlines()[:4])
    report = report_json()
    rows = {row["name"].rstrip("0123456789."): row for row in report["commands"]}

    gzip, awk = rows["gzip"], rows["awk"]
    assert (gzip["command"], gzip["line"], gzip["count"]) == ("gzip -9", 3, 1)
    assert gzip["seconds"] == pytest.approx(pipeline[0], abs=0.3)
    assert gzip["cpu_seconds"] + rows["seq"]["cpu_seconds"] == pytest.approx(
        sum(pipeline[1:]), abs=0.2
    )
    assert gzip["idle_core_seconds"] > 4 * rows["seq"]["idle_core_seconds"]

    assert rows["sleep"]["start_seconds"] == pytest.approx(pipeline[0], abs=0.3)
    assert rows["sleep"]["idle_core_seconds"] == pytest.approx(2 * sleep[0], abs=0.6)

    assert (awk["line"], awk["count"]) == (6, 3)
    assert awk["cpu_seconds"] == pytest.approx(sum(loop[1:]), abs=0.2)

    # The forks are part of its one run, and share its memory.
    assert rows["python"]["count"] == 1
    assert 200 << 20 < rows["python"]["peak_memory_bytes"] < 300 << 20

    for key, whole in (("cpu_seconds", "seconds"), ("idle_core_seconds",) * 2):
        total = sum(row[key] for row in report["commands"])
        assert total == pytest.approx(report["cpu"][whole], abs=0.3)
    text = hpcprof("report").stdout
    assert text.index("\nCommands") < text.index("Cores busy over time")
    assert 'class="chart lanes"' in hpcprof("report", "--format", "html").stdout
    assert "sin(i)" not in hpcprof("report", "--no-source", "--format", "json").stdout
    assert not [path for path in Path().rglob("*.json") if "hunter2" in path.read_text()]


def test_a_thousand_runs_are_one_row():
    script = "#!/bin/bash\nsleep 0.7\nfor i in {1..1000}; do\n  /bin/true\ndone\nsleep 0.1\n"
    write("job.sh", script).chmod(0o755)
    hpcprof("run", "-q", "-c", "1", "./job.sh")
    report = report_json()
    (row,) = [row for row in report["commands"] if row["name"] == "true"]
    kernel_tells = report["cpu"]["useful_efficiency"] is not None
    assert row["count"] in ((1000,) if kernel_tells else (1000, None))
