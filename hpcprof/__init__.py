"""Did my Slurm job use the cores it requested? If not, which line is to blame?

monitor      the CPU use of one block of code
region       names a phase of a profiled job
load         a recorded run's tables, as DataFrames
count_flops  the FLOPs of a Keras or TensorFlow model
time_model   an ONNX model's operators and runtimes
"""

# Every job's start-up passes through this file, so it imports nothing until a name is used.

__version__ = "0.1.0"
__all__ = [
    "FlopCount",
    "HpcprofError",
    "ModelTiming",
    "Monitor",
    "Tables",
    "count_flops",
    "load",
    "monitor",
    "region",
    "time_model",
]

_MODULES = {
    "api.loading": ("Tables", "load"),
    "api.models": ("FlopCount", "ModelTiming", "count_flops", "time_model"),
    "api.monitoring": ("Monitor", "monitor"),
    "api.regions": ("region",),
    "errors": ("HpcprofError",),
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpcprof.api.loading import Tables, load
    from hpcprof.api.models import FlopCount, ModelTiming, count_flops, time_model
    from hpcprof.api.monitoring import Monitor, monitor
    from hpcprof.api.regions import region
    from hpcprof.errors import HpcprofError
else:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(__import__(f"hpcprof.{module}", fromlist=names), name)
                return globals()[name]
        raise AttributeError(f"module 'hpcprof' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: object) -> None:
    """What ``%load_ext hpcprof`` calls."""
    from hpcprof.api.magic import register

    register(shell)
