"""A job of a known shape gets its true cause, at any size and on any machine."""

import pytest

from tests.simulator.grid import Case, cases, outcome_of
from tests.simulator.shapes.catalogue import ANY_WARNING

# Of the allocation. The log's rows are coarser than the truth, and some of its counters come late.
PART_TOLERANCE = 0.05
CASES = cases()


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Each case is simulated once, for all the tests of it."""
    known, folder = {}, tmp_path_factory.mktemp("simulated") / "run"

    def outcome(case):
        if case not in known:
            known.clear()
            known[case] = outcome_of(case, folder)
        return known[case]

    return outcome


def has_its_cause(outcome):
    shape, found = outcome.case.shape, [finding.id for finding in outcome.warnings]
    assert found, outcome
    assert ANY_WARNING in shape.first or found[0] in shape.first, outcome
    assert shape.also in (None, *(finding.id for finding in outcome.summary.findings)), outcome


def blames_its_line(outcome):
    assert outcome.warnings, outcome
    first = outcome.warnings[0]
    assert (first.file, first.line) in [(at.file, at.line) for at in outcome.job.culprits], outcome


def gets_no_warning(outcome):
    assert not outcome.warnings, outcome


def allocation(outcome):
    return outcome.case.cores * outcome.case.nodes * outcome.truth.elapsed_seconds


def parts_are_true(outcome):
    whole, parts = allocation(outcome), outcome.summary.core_time.totals
    assert sum(parts.values()) == pytest.approx(whole, rel=1e-4), outcome
    truth = {part: seconds / whole for part, seconds in outcome.truth.as_sampled.items()}
    shares = {part: parts.get(part, 0.0) / whole for part in {*truth, *parts}}
    assert shares == pytest.approx(truth, abs=PART_TOLERANCE), outcome


def findings_cost_no_more_than_the_allocation(outcome):
    costs = [f.core_seconds for f in outcome.summary.findings if f.core_seconds is not None]
    assert min(costs, default=0) >= 0, outcome
    assert sum(costs) <= allocation(outcome) * 1.0001, outcome


def checks():
    """Those of one case come together, so that its outcome need not be kept."""
    for case in CASES:
        own = [has_its_cause if case.shape.first else gets_no_warning]
        own += [blames_its_line] * bool(case.shape.build(case.cores, case.nodes).culprits)
        for check in (*own, parts_are_true, findings_cost_no_more_than_the_allocation):
            yield pytest.param(case, check, id=f"{case}-{check.__name__}")


@pytest.mark.parametrize(("case", "check"), list(checks()))
def test_a_simulated_job(outcomes, case, check):
    check(outcomes(case))


@pytest.mark.parametrize(("cores", "nodes"), [(2, 1), (16, 8), (128, 1)])
@pytest.mark.parametrize(
    "name", ["even-mpi", "even-openmp", "uneven-ranks", "uneven-openmp-spinning"]
)
def test_a_job_that_may_spin_unseen_is_not_called_healthy(name, cores, nodes, tmp_path):
    outcome = outcome_of(Case(name, cores, nodes, "refused"), tmp_path / "run")
    assert outcome.summary.cpu.efficiency > 0.95
    assert not outcome.summary.healthy, outcome
