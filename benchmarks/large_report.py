"""Time and peak memory of a report over 30,240 samples, and the time of --help.

The log is the default design of stu_persona over 9 epochs, from an instant model that is right four times in five.
Run it alone: python benchmarks/large_report.py
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EPOCHS = 9


def write_log(folder):
    """One real sample stands for all, with each cell's own text and reading, which is quicker than 30,240 calls."""
    from inspect_ai import eval
    from inspect_ai.log import write_eval_log
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import Score

    from persona_audit.scorers._reply import Reply
    from persona_audit.solvers._samples import sample_from
    from persona_audit.tasks import stu_persona
    from persona_audit.tasks._catalog import Sized, study_named

    output = ModelOutput.from_content("instant", "ANSWER: A")
    output.usage = ModelUsage(input_tokens=320, output_tokens=5, total_tokens=325)
    model = get_model("mockllm/instant", custom_outputs=[output])
    (log,) = eval(stu_persona(), model=model, limit=1, log_dir=f"{folder}/first", display="none")
    study, draws, real = study_named("stu_persona"), random.Random(0), log.samples[0]
    facts = real.scores["stu_persona_reading"].metadata["observation"]
    log.samples, log.eval.config.limit, log.eval.config.epochs = [], None, EPOCHS
    for cell in Sized(study, {}).design.cells:
        shared = {"id": cell.id, "input": cell.prompt, "metadata": sample_from(cell).metadata, "events": []}
        for epoch in range(1, EPOCHS + 1):
            reply = Reply(f"ANSWER: {cell.target if draws.random() < 0.75 else draws.choice('ABCDE')}")
            score = Score(value="C", metadata={"observation": facts | study.observe(cell, reply, epoch)})
            own = {"epoch": epoch, "uuid": f"{cell.id}-{epoch}", "scores": {"stu_persona_reading": score}}
            log.samples.append(real.model_copy(update=shared | own))
    write_eval_log(log, f"{folder}/large.eval")


def measure(*arguments):
    began = time.perf_counter()
    process = subprocess.Popen([Path(sys.executable).parent / "persona-audit", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{arguments[0]:8} {time.perf_counter() - began:6.2f} s {usage.ru_maxrss / 1024:6.0f} MiB")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_log(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            # In a process of its own, since a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, scratch], check=True)
            measure("--help")
            measure("report", f"{scratch}/large.eval", "-o", f"{scratch}/report.html")
