"""How a program, library or line can be made to use more cores. docs/remedies.md has the format."""

from hpcprof.analysis.remedies.advice import Remedies
from hpcprof.analysis.remedies.model import Remedy, Suspect

__all__ = ["Remedies", "Remedy", "Suspect"]
