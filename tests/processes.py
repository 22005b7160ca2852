"""Programs in a process of their own, without the seconds that it takes to import Inspect and the providers' SDKs.

Each is forked from a process that has imported those and nothing of ours, so it still has to find the plugin by itself.
A test of an install, or of what gets imported, needs `helpers.command` instead.
"""

import multiprocessing
import os
import runpy
import signal
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "inspect_ai._cli.main",
        "inspect_ai.agent._acp.server",
        "inspect_ai.model._providers.anthropic",
        "inspect_ai.model._providers.openai",
        "openai.resources",
        "pandas",
        "scipy.stats",
    ]
)


def started(program, *arguments, cwd=None, env=None, output=None):
    """The running process. It writes to the files `stdout` and `stderr` in the folder `output`, if there is one."""
    words = [str(Path(sys.executable).parent / program), *map(str, arguments)]
    process = _FORKS.Process(target=_become, args=(words, cwd or Path.cwd(), dict(env or os.environ), output))
    process.start()
    return process


def forked(program, *arguments, **options):
    """What `subprocess.run` would give."""
    with TemporaryDirectory() as output:
        process = started(program, *arguments, output=output, **options)
        try:
            process.join()
        finally:
            process.kill()
        stdout, stderr = (Path(output, name).read_text("utf-8") for name in ("stdout", "stderr"))
    return CompletedProcess([program, *arguments], process.exitcode, stdout, stderr)


def _become(words, cwd, env, output):
    assert "persona_audit" not in sys.modules
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = words
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    if output:
        for stream, name in ((sys.stdout, "stdout"), (sys.stderr, "stderr")):
            os.dup2(os.open(Path(output, name), os.O_WRONLY | os.O_CREAT), stream.fileno())
    # A shell's background job ignores SIGINT, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runpy.run_path(words[0], run_name="__main__")
