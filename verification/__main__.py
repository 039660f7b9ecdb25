"""Run the named `verify_*` modules, or all of them, and fail if a check misses its bound."""

import argparse
import importlib
import sys
from pathlib import Path

every_name = sorted(path.stem.removeprefix("verify_") for path in Path(__file__).parent.glob("verify_*.py"))
parser = argparse.ArgumentParser(prog="python -m verification", description=__doc__)
parser.add_argument("--quick", action="store_true", help="run only the small part that CI runs")
parser.add_argument("names", nargs="*", metavar="name", help=f"any of: {', '.join(every_name)}")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(every_name):
    parser.error(f"no such subject: {', '.join(sorted(unknown))}")

misses = 0
for name in arguments.names or every_name:
    print(f"== {name}", flush=True)
    for check in importlib.import_module(f"verification.verify_{name}").checks(arguments.quick):
        print(check, flush=True)
        misses += not check.met
sys.exit(f"Checks that missed their bounds: {misses}" if misses else 0)
