"""Folders that meet budgets, growth, kills, Ctrl-C, copies and faults, against unbroken runs.

Run it from the repository: python -m benchmarks.mishaps [FIRST_SEED] [HOW_MANY] [drawn|in_a_follow_up]

With seeds 0 to 199, with and without a memory system and a grader, all 200 folders end with the figures of an unbroken
run, no user left and no budget passed. Over their 224 kills, interrupts and outages, 162 requests are answered twice,
all of them in flight at the time. With `in_a_follow_up`, seeds 0 to 14 all end in the same way.
"""

import os
import sys
import tempfile
import traceback
from pathlib import Path


def main(first=0, count=200, kind="drawn"):
    # Here, since each process that is to be killed imports this file first.
    from tests.mishaps import Story, live_through
    from tests.overheads import switch_off
    from tests.server import Server

    switch_off()
    failed, twice, interruptions = [], 0, 0
    for seed in range(first, first + count):
        story = getattr(Story, kind)(seed)
        with Server() as server, tempfile.TemporaryDirectory() as root:
            os.environ.update(LOOP_BASE_URL=server.url, LOOP_API_KEY="sk-loopback-secret", COLUMNS="200")
            os.environ.update(INSPECT_EVAL_CTL_SERVER="false", INSPECT_CACHE_DIR=f"{root}/cache")
            try:
                twice += live_through(story, server, Path(root))
                interruptions += sum(map(story.mishaps.count, ("kill", "ctrl-c", "outage")))
            except AssertionError:
                failed.append(seed)
                print(story, traceback.format_exc()[-1500:], flush=True)
    print(f"{count - len(failed)} of {count} sequences ended as an unbroken run does. Seeds that did not: {failed}")
    print(f"Requests answered twice: {twice}, over {interruptions} kills, interrupts and outages")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
