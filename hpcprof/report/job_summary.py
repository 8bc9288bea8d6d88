"""A run's report in a few lines, for the end of the job's own output."""

from __future__ import annotations

from collections.abc import Iterator

from hpcprof.agent.job_summary import totals_line
from hpcprof.analysis.model import Summary
from hpcprof.report.cells import function_name


def summary_lines(summary: Summary) -> Iterator[str]:
    job, cpu, memory = summary.run.job, summary.cpu, summary.memory
    totals = totals_line(
        cpu.efficiency,
        cpu.cores_busy_mean,
        cpu.observed or cpu.allocated or 0,
        job.elapsed_seconds,
        memory.peak_bytes,
        memory.requested_bytes,
    )
    if (job.components or 1) > 1:
        totals = f"In the job's first part alone, {totals}"
    elif cpu.observed != cpu.allocated:
        totals = f"On the nodes with data, {totals}"
    yield totals
    yield function_name(summary.verdict)
    if lead := summary.lead:
        yield f"Fix: {(job.array_job_id and lead.fix_at_any_size) or lead.fix}"
    yield f"Next request: {_next_request(summary)}"


def _next_request(summary: Summary) -> str:
    advice = summary.recommendation
    if array := summary.run.job.array_job_id:
        return f"it must suit every task, so run `hpcprof report {array}` once they have ended."
    options = [directive.removeprefix("#SBATCH ") for directive in advice.directives]
    return " ".join(options) or f"no change. {advice.explanation or ''}".strip()
