"""The report on one run: the answer, the fix, then the evidence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from hpcprof.analysis.model import Finding, Summary
from hpcprof.report.blocks import Paragraph, Span, Title
from hpcprof.report.options import Options
from hpcprof.report.written import common, usage
from hpcprof.report.written.code import CodeSections
from hpcprof.report.written.common import Blocks, Sections
from hpcprof.text import plural
from hpcprof.units import format_duration


def sections(summary: Summary, options: Options) -> Sections:
    code = CodeSections(summary, options)
    others = summary.findings[1:] if _lead(summary) and not options.table else summary.findings
    heading = "Other findings" if len(others) < len(summary.findings) else "Findings"
    parts: dict[str, Callable[[], Blocks]] = {
        "idle": code.idle_lines,
        "findings": lambda: common.findings(heading, others),
        "job": lambda: usage.totals(summary),
        "timeline": lambda: usage.timeline(summary, every_series=options.in_full),
        "nodes": lambda: usage.nodes(summary, options),
        "cores": lambda: usage.each_cpu(summary, options),
        "gpus": lambda: usage.gpus(summary, options),
        "regions": lambda: common.regions(summary.code.regions, options),
        "lines": code.lines,
        "functions": code.functions,
        "ranks": code.ranks,
        "processes": code.processes,
        "process_lines": code.process_lines,
        "predictions": lambda: usage.predictions(summary),
    }
    skipped = set() if options.everything else _unusual(summary, options)
    usual = [name for name in parts if name not in skipped]
    return Sections(lambda: _opening(summary), parts, usual, summary.notes)


def _unusual(summary: Summary, options: Options) -> set[str]:
    """The parts that would add little to this run's report."""
    code, ranks = summary.code, {p.rank for node in summary.run.nodes for p in node.processes}
    several_ranks = len(ranks - {None}) > 1
    lines_tell_all = bool(code.lines) and (code.cpu_coverage or 0) >= 0.8
    wanted = {
        "idle": (summary.cpu.efficiency or 0) < (0.9 if summary.findings else 0.8),
        "nodes": len(summary.nodes) > 1,
        "cores": len(summary.cores) > 1,
        "functions": bool(options.sort) or len(code.functions) > 1 or not code.lines,
        "ranks": several_ranks,
        "processes": not several_ranks and not lines_tell_all,
        "process_lines": False,
        "predictions": False,
    }
    return {name for name, worth_showing in wanted.items() if not worth_showing}


def _lead(summary: Summary) -> Finding | None:
    """The finding that the verdict states, if it states one."""
    first = summary.findings[0] if summary.findings else None
    return first if first and first.message in summary.verdict else None


def _opening(summary: Summary) -> Blocks:
    yield title(summary)
    yield Paragraph(summary.verdict, "strong")
    if lead := _lead(summary):
        yield from common.finding_details(replace(lead, evidence=f"{lead.evidence} [{lead.id}]"))
    yield from common.next_request(summary.recommendation)


def title(summary: Summary) -> Title:
    job, cpu = summary.run.job, summary.cpu
    if job.id is None and job.state is None:
        code = summary.code
        size = (
            plural(len(code.lines), "line")
            if code.lines
            else plural(len(code.functions), "function")
        )
        return Title([f"Profile {job.name or ''}".strip(), size])
    name = " ".join(filter(None, ("Job", job.id, job.name)))
    figures = common.efficiency_and_idle(cpu.efficiency, cpu.idle_core_seconds)
    return Title([name, _outcome(summary), *figures])


def _outcome(summary: Summary) -> Span:
    job = summary.run.job
    words = job.state or "Ran"
    if job.state == "FAILED" and (job.signal or job.exit_code):
        words += f" (signal {job.signal})" if job.signal else f" (exit {job.exit_code})"
    if job.elapsed_seconds is not None:
        link = {"COMPLETED": "in", "RUNNING": "for"}.get(job.state or "RUNNING", "after")
        words += f" {link} {format_duration(job.elapsed_seconds)}"
    if summary.cpu.allocated is not None:
        words += f" on {plural(summary.cpu.allocated, 'CPU')}"
    if len(summary.nodes) > 1:
        words += f" of {len(summary.nodes)} nodes"
    return Span(words, "critical" if common.state(job.state).tone == "critical" else "strong")
