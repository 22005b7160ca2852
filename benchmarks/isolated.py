"""Runs one side of a benchmark in a fresh process, so that it inherits no other's threads or memory."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def alone(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()
