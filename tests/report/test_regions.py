"""A region has its own time and efficiency in an array, a study and a comparison too."""

import json
import re
from dataclasses import replace

import pytest

from hpcprof.analysis.comparison import compare
from hpcprof.analysis.scaling import summarize_study
from hpcprof.analysis.summary import summarize
from hpcprof.collect.profile_model import NodeProfile, Profile, SampledRegion, Usage
from hpcprof.collect.study import StudyRecord, Trial
from tests.analysis.builders import Phase, make_array, make_run
from tests.report.rendering import render


def run(cpus, task=None, **regions):
    """Each region is its seconds and its cores busy."""
    job = {"id": f"7_{task}", "array_task_id": task} if task else None
    sampled = [SampledRegion(name, 1, Usage(s, s * cores)) for name, (s, cores) in regions.items()]
    phases = [Phase(*region) for region in regions.values() if region[0]]
    profile = Profile((NodeProfile("n1", regions=tuple(sampled)),))
    return replace(make_run(*phases, cpus=cpus, job=job), profile=profile)


def array():
    tasks = [run(4, 1, ingest=(30, 1), brief=(0, 0)), run(4, 2, ingest=(10, 3), fit=(50, 4))]
    return make_array("7", tasks)


def study():
    runs = [run(1, ingest=(30, 1), fit=(80, 1))]
    runs += [run(4, ingest=(seconds, 1), fit=(20, 4)) for seconds in (29, 30, 90)]
    trials = [(Trial(each.request.cpus, 1, "1"), each) for each in runs]
    return summarize_study(StudyRecord("train.py", (*trials, (Trial(8, 1, "2"), None))))


def comparison():
    before, after = run(4, ingest=(40, 1), plot=(5, 1)), run(4, ingest=(10, 4), fit=(20, 4))
    return compare(summarize(before), summarize(after))


def rows(subject):
    return [tuple(row.values()) for row in json.loads(render(subject, "json"))["regions"]]


def test_an_array_sums_its_tasks_and_weighs_them_by_time():
    assert rows(array()) == [
        ("ingest", 2, 40, 1.5, 0.375, 100),
        ("brief", 1, 0, None, None, None),
        ("fit", 1, 50, 4, 1, 0),
    ]


def test_a_study_has_the_median_at_each_size_that_ran():
    assert [row[:5] for row in rows(study())] == [
        ("ingest", 1, 30, 1, 1),
        ("ingest", 4, 30, 0.25, 1),
        ("ingest", 8, None, None, 1),
        ("fit", 1, 80, 1, 4),
        ("fit", 4, 20, 1, 4),
        ("fit", 8, None, None, 4),
    ]


def test_a_comparison_leaves_unknown_what_only_one_run_has():
    assert rows(comparison()) == [
        ("ingest", 40, 10, -30, 0.25, 1, 0.75),
        ("plot", 5, None, None, 0.25, None, None),
        ("fit", None, 20, None, None, 1, None),
    ]


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
@pytest.mark.parametrize(
    ("make", "figures"),
    [(array, ("40.0 s", "38%")), (study, ("30.0 s", "25%")), (comparison, ("10.0 s", "100%"))],
)
def test_they_are_shown_in_every_format(make, figures, format):
    row = re.search(r"ingest.*", render(make(), format))[0]
    assert all(figure in row for figure in figures)
