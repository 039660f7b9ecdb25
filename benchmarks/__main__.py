"""Run the named `bench_*` modules, or all of them."""

import importlib
import sys
from pathlib import Path

every_name = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for name in sys.argv[1:] or every_name:
    print(f"== {name}", flush=True)
    importlib.import_module(f"benchmarks.bench_{name}").main()
