"""What keeps the engine one product."""

import ast
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from twolocus.engine import versions

ROOT = Path(__file__).parents[1]
SOURCES = [path for folder in ("engine", "workers", "service") for path in (ROOT / folder).rglob("*.py")]


def test_no_two_public_classes_share_a_name():
    statements = [node for path in SOURCES for node in ast.parse(path.read_text()).body]
    names = Counter(node.name for node in statements if isinstance(node, ast.ClassDef))
    assert len(names) > 100
    assert [name for name, uses in names.items() if uses > 1 and not name.startswith("_")] == []


def test_the_command_line_starts_without_the_numerics():
    program = "import sys, twolocus.service.cli; print(*{'numpy', 'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


@pytest.mark.parametrize(
    ("file", "addition", "changes"),
    [
        ("scan/null.py", "MOST_LOCI = 21", True),
        ("data/calls.py", "NUCLEOTIDES = set()", True),
        ("scan/null.py", '# A comment.\n\n"""A docstring."""', False),
        ("scan/null.py", '"Another message, in other words."', False),
        ("scan/null.py", 'r"a pattern with some spaces"', True),
        ("scan/effort.py", "SECONDS = 1e-6", False),
        ("scan/presentation.py", "MOST_TICKS = 31", False),
        ("reports/style.py", "WIDTH = 8", False),
    ],
)
def test_the_engine_s_version_follows_what_can_change_a_number(tmp_path, file, addition, changes):
    engine = shutil.copytree(versions.ENGINE, tmp_path / "engine")
    with (engine / file).open("a") as source:
        print(addition, file=source)
    assert (versions.digest(engine, {}) != versions.digest(versions.ENGINE, {})) == changes


def test_what_the_version_leaves_out_as_prose_is_never_code():
    def names(text):
        tree = ast.parse(text)
        prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        found = [node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Constant)]
        return sorted(ast.dump(node) for node in found if id(node) not in prose)

    for path in versions.ENGINE.rglob("*.py"):
        # A docstring may be all that a class holds, so something must stand in for it.
        kept = versions.PROSE.sub(
            lambda prose: (
                re.sub(rb'(?s)""".*', b"pass\n", prose[0], count=1)
                if prose[0].lstrip().startswith(b'"')
                else b""
            ),
            path.read_bytes(),
        )
        assert names(kept) == names(path.read_text()), path
