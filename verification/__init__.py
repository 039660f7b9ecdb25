"""Statistical checks by simulation. `python -m verification [--quick] [name ...]`

A subject is a module `verify_<name>.py` whose `checks(quick)` yields `verification.checks.Check`s.
"""

import os

# The matrices are tiny, so BLAS threads only get in the way. This must be set before numpy loads.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
