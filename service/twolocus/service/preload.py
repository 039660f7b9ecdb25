"""What the forkserver does once, so that a new helper's first errand is as quick as its later ones."""

import gc

from twolocus.engine.data.example import example_dataset
from twolocus.engine.registry import ANALYSES
from twolocus.engine.versions import versions
from twolocus.service import errands, helper_process  # noqa: F401
from twolocus.workers.kernels import are_compiled

versions()
for analysis in ANALYSES:
    # An analysis that answers at once may call kernels, and compiling those would hold up the start.
    if analysis.is_job or are_compiled():
        request = analysis.request_type.model_validate(next(iter(analysis.examples.values())))
        analysis.prepare(request, example_dataset() if getattr(request, "dataset_id", None) else None)
gc.freeze()  # Otherwise each helper's first collection would copy every page that it shares.
