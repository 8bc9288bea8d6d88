import pytest

from hpcprof.probe.ranks import find_rank


@pytest.mark.parametrize(
    ("environ", "in_step", "rank"),
    [
        ({"SLURM_PROCID": "0"}, False, None),
        ({"SLURM_PROCID": "2"}, True, 2),
        ({"SLURM_PROCID": "2", "PMIX_RANK": "5"}, True, 5),
        ({"PMIX_RANK": "5", "RANK": "7", "LOCAL_RANK": "1"}, True, 7),
        ({"RANK": "8"}, False, None),
    ],
)
def test_the_innermost_launcher_gives_the_rank(environ, in_step, rank):
    assert find_rank(environ, in_step) == rank
