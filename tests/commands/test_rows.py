"""How runs become rows, and rows of several nodes one command."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcprof.agent.commands.rows import CommandRows
from hpcprof.agent.commands.runs import CommandRun
from hpcprof.agent.commands.shares import share_out
from hpcprof.analysis.commands import build_commands
from hpcprof.record.command_files import CommandRow, CommandsFile, SpanRow
from hpcprof.record.spans import MOST_SPANS, joined
from tests.analysis.builders import Phase, make_node, make_run


def ran(name, start, end, cores=0.0, parent=None, variant=""):
    run = CommandRun(name, start, parent)
    run.end, run.gained, run.variant = end, cores * (end - start), variant
    return run


def commands(*rows_of_nodes, cpus=16):
    node = make_node(Phase(100, 1), cpus=cpus)
    nodes = [
        replace(node, name=f"n{n}", commands=CommandsFile(commands=rows))
        for n, rows in enumerate(rows_of_nodes)
    ]
    return build_commands(make_run(nodes=nodes))


def test_the_busy_stage_of_a_pipeline_answers_for_it_and_a_sleep_for_its_own_time():
    shell = ran("bash", 0, 10)
    others = [
        ran("view", 0, 6, 0.02, shell),
        ran("gzip", 0, 6, 1, shell),
        ran("sleep", 6, 9, 0, shell),
    ]
    share_out([shell, *others], 0, 10)
    seconds = [run.leading_seconds for run in (shell, *others)]
    assert seconds == pytest.approx([1, 0.06, 5.94, 3], abs=0.01)
    assert sum(run.leading_cpu_seconds for run in (shell, *others)) == pytest.approx(6.12)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.floats(0, 1000), st.floats(0, 5)), min_size=1, max_size=300))
def test_spans_stay_few_and_keep_the_time_that_was_covered(runs):
    covered = reached = 0.0
    for start, length in sorted(runs):
        covered += max(start + length - max(start, reached), 0)
        reached = max(reached, start + length)
    spans = joined(SpanRow(start, start + length, length) for start, length in runs)
    assert len(spans) <= MOST_SPANS
    assert sum(span.seconds for span in spans) == pytest.approx(covered, abs=1e-6)


def test_subcommands_are_apart_and_many_inputs_are_one_command():
    rows = CommandRows(0)
    for n in range(1000):
        rows.add_ended(ran("gzip", n / 10, n / 10 + 0.05, variant=f"input-{n}"))
        rows.add_ended(ran("samtools", n / 10, n / 10 + 0.05, variant=("sort", "view")[n % 2]))
    found = {(it.name, it.variant): it for it in commands(rows.rows([], 0, 1))}
    assert {key: it.count for key, it in found.items()} == {
        ("gzip", ""): 1000,
        ("samtools", "sort"): 500,
        ("samtools", "view"): 500,
    }
    assert found["samtools", "sort"].seconds == pytest.approx(25, abs=0.1)


def test_rows_are_bounded_and_brief_runs_are_not_counted_unless_the_kernel_told_of_them():
    rows = CommandRows(0)
    for n in range(5000):
        rows.add_ended(ran(f"program{n}", n, n + 0.1))
    written = rows.rows([], None, 1)
    assert len(written) < 400
    assert sum(row.runs for row in written) == 5000
    assert {command.count for command in commands(written)} == {None}


def test_tasks_on_other_nodes_take_the_line_of_those_on_the_first():
    def row(start, line=None):
        return CommandRow(
            name="solver",
            file=line and "job.sbatch",
            line=line,
            runs=4,
            all_runs_seen=True,
            cpu_seconds=40,
            leading_seconds=10,
            leading_cpu_seconds=40,
            spans=[SpanRow(start, start + 10, 10)],
        )

    found = commands([row(0, line=5), row(50, line=9)], *[[row(0), row(50)]] * 7)
    assert {
        (it.line, it.count, it.seconds, it.cores_busy, it.idle_core_seconds) for it in found
    } == {
        (5, 32, 10, 32, 8 * 120),
        (9, 32, 10, 32, 8 * 120),
    }
