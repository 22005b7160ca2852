"""Switches off work of the libraries on which no test depends. Programs that a test starts still do all of it."""

import gc
import logging
import re
from functools import lru_cache

from inspect_ai._util import zipfile
from inspect_ai._util.rich import truncate_traceback
from inspect_ai.agent._acp.event_mapping import _AcpEventRouter
from inspect_ai.log import _condense, _log, _util
from inspect_ai.model import _model, _retry
from inspect_ai.solver import _transcript
from pytest import MonkeyPatch
from rich.console import Console
from shortuuid import ShortUUID
from tenacity import wait_fixed


def switch_off():
    patch = MonkeyPatch().setattr  # It fails where a newer Inspect has dropped a name.
    # Inspect traces every call and every write of a log, at levels below this one.
    logging.disable(logging.INFO)
    # With Inspect and torch loaded, each full collection walks millions of objects.
    gc.set_threshold(100_000)
    # With its display off, Inspect still lays out every result, for a console that throws it away.
    shown = Console.print
    patch(Console, "print", lambda console, *args, **kwargs: None if console.quiet else shown(console, *args, **kwargs))
    # It starts twelve threads to compress each sample.
    patch(zipfile, "_ZSTD_THREADS", 0)
    # It translates each event for an editor that might attach to the run.
    patch(_AcpEventRouter, "attach", lambda _: None)
    # It walks each sample to see whether it nests too deeply to be written.
    patch(_condense, "exceeds_max_depth", lambda *_: False)
    # It records what each solver changed in the state, which only its viewer reads.
    patch(_transcript, "json_changes", lambda *_: None)
    # It shortens the same texts whenever a sample's summary is made or read.
    shortened = lru_cache(maxsize=2**14)(_util.thin_text)
    for module in (_util, _log):
        patch(module, "thin_text", shortened)
    # It spells some forty random ids a sample in base 57.
    patch(ShortUUID, "encode", lambda self, uuid, pad_length=None: uuid.hex[-22:])
    # It draws each error's traceback in colour, which takes far longer than the sample did.
    for module in (_log, _model):
        patch(module, "format_traceback", _plain_traceback)
    # It sleeps for three to six seconds before it repeats a call.
    patch(_retry, "wait_exponential_jitter", lambda **_: wait_fixed(0.1))
    # The tests of one process use more patterns than Python keeps compiled.
    patch(re, "_MAXCACHE", 2**14)


def _plain_traceback(*error):
    text, _ = truncate_traceback(*error)
    return text, text
