import os
import subprocess
import sys

FIT = """
import twolocus as tl
from twolocus.engine.penetrance.request import LISTERIA
print(tl.fit_penetrance(**LISTERIA, models=["IAM(a2/b1)", "IM(a2c/B1i)"], replicates=0).to_json())
"""


def test_the_process_that_compiles_gets_the_digits_of_one_that_loads(tmp_path):
    environment = os.environ | {"TWOLOCUS_CACHE_DIR": str(tmp_path)}
    compiled, loaded = (subprocess.check_output([sys.executable, "-c", FIT], env=environment) for _ in "12")
    assert b"deviance" in compiled
    assert compiled == loaded
