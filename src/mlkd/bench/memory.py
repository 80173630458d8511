"""Peak memory. Run as a program, this is `mlkd` that writes its peak to the file named first."""

import atexit
import re
import runpy
import sys
from pathlib import Path


def peak_mb() -> float | None:
    """Return this process's largest resident size, on Linux. `getrusage` would count its parent's too."""
    if sys.platform != "linux":
        return None
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


if __name__ == "__main__":
    report = Path(sys.argv.pop(1))
    atexit.register(lambda: report.write_text(str(peak_mb() or "")))
    runpy.run_module("mlkd", run_name="__main__")
