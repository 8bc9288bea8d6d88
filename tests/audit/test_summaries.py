"""What the verdict and the gauges make of several kinds of waste at once."""

import re

from hpcprof.audit.reasons import reason
from hpcprof.report.subjects.audit_metrics import metrics
from tests.audit.helpers import audited, dump, gpu_job, job

GOOD = {"TotalCPU": "04:00:00"}


def test_the_gauges_name_the_worst_waster_of_each_resource():
    serial = [job(n, User=f"cpu{n}", AllocCPUS=60 + n, TotalCPU="01:00:00") for n in range(1, 9)]
    others = (
        gpu_job(10, User="gpu", percent=0, **GOOD),
        job(11, User="memory", ReqMem="100G", **GOOD),
        job(12, User="lost", State="FAILED", **GOOD),
    )
    text = "".join(metrics(audited(dump(*serial, *others)), 5))
    named = set(re.findall(r'user="(.*)"', text))
    assert named == {"cpu8", "cpu7", "gpu", "memory", "lost", "(other)"}


def test_a_blamed_figure_comes_with_the_one_in_the_tables():
    jobs = job(1, AllocCPUS=64, TotalCPU="01:00:00"), gpu_job(2, percent=380, TotalCPU="01:00:00")
    audit = audited(dump(*jobs), rank="gpu")
    whole = "(66.0 core-hours with what is not blamed)"
    assert f"Besides, 63.0 core-hours were wasted {whole}" in audit.verdict
    assert f"wasted 63.0 core-hours {whole}" in reason(audit.total)
