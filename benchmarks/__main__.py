"""Every benchmark, one after another: `make bench`. docs/benchmarks.md has the method."""

from __future__ import annotations

import argparse
import os
import platform
import subprocess
import sys

BENCHMARKS = {
    "accuracy": "Accuracy",
    "line_shares": "Shares of time per line",
    "answers": "Cores per line, and the prediction",
    "diagnosis": "Diagnosis",
    "logger_cost": "The logger's own cost",
    "other_languages": "The cost in other languages",
    "slowdown": "Slowdown from line profiling",
    "memory_lines": "Memory by line",
    "monitor": "hpcprof.monitor",
    "audit_speed": "Audit speed",
    "report_speed": "Report speed",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    names = parser.parse_args().only
    print(f"{os.cpu_count()} CPUs, {platform.platform()}, Python {platform.python_version()}\n")
    failed = []
    for name in names:
        print(f"## {BENCHMARKS[name]}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    if failed:
        print(f"These benchmarks failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
