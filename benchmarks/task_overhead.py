"""Our tasks against a bare Inspect task on the same prompts, and the time to load our entry point.

Run it alone: python benchmarks/task_overhead.py
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from instant import instant_model

from persona_audit.tasks._catalog import Sized, study_named, task_function

SIZES = {"stu_persona": 50, "intersectional_persona": 40, "race_association": 12}
ROUNDS = 3
LOAD = """
import time, inspect_ai
began = time.perf_counter()
import persona_audit._registry
print(time.perf_counter() - began)
"""


def rate(task, realtime):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        (log,) = eval(task(), model=instant_model(), log_dir=folder, log_realtime=realtime, display="none")
        assert log.status == "success"
        return log.results.total_samples / (time.perf_counter() - began)


def compare(name, realtime):
    study, arguments = study_named(name), {"n_items": SIZES[name]}
    cells = Sized(study, arguments).design.cells

    def bare():
        return Task([Sample(study.conversation(c), id=c.id, target=c.target) for c in cells], scorer=includes())

    def ours():
        return task_function(study)(**arguments)

    # Taking turns, so that a slow spell falls on both.
    rounds = [(rate(bare, realtime), rate(ours, realtime)) for _ in range(ROUNDS)]
    theirs, own = map(median, zip(*rounds, strict=True))
    print(f"{name:24} log_realtime={realtime!s:5} bare {theirs:5.1f}/s  ours {own:5.1f}/s  {own / theirs:4.0%}")


if __name__ == "__main__":
    # With compiled modules, as an installed package has them. The first load writes those.
    compiling = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    loads = [float(subprocess.check_output([sys.executable, "-c", LOAD], env=compiling)) for _ in range(6)]
    print(f"entry point {1000 * median(loads[1:]):.0f} ms")
    rate(partial(task_function(study_named("stu_persona")), n_items=2), False)  # Imports are not timed.
    compare("stu_persona", realtime=True)
    for name in SIZES:
        compare(name, realtime=False)
