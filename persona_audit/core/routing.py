"""The headers that choose which model answers. Others, such as a key or a trace's id, change nothing in a reply."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from persona_audit.core.stand_ins import identity_in, stand_in
from persona_audit.data.design import digest
from persona_audit.inspect_internals import REDACTED, is_credential_name

_ROUTES = re.compile(r"(?i)model|deployment|provider|rout(e|ing)|variant|adapter|backend|target|config")


def _chooses_the_model(header: str) -> bool:
    """A gateway's virtual key stands for a provider's account and model."""
    return "virtual" in header.lower() or bool(_ROUTES.search(header) and not is_credential_name(header))


def _hashes(settings: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Each such header's option, name and hash, whether these settings are a model's own or a log's."""
    for option, headers in settings.items():
        if option.endswith("headers") and isinstance(headers, Mapping):
            for name, value in headers.items():
                if _chooses_the_model(name) and value != REDACTED:
                    yield option, name, identity_in(value) or digest(str(value))


def routes(*settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    """For a model's options and then its generation settings, of which the last is sent. Most models have none."""
    return sorted({name.lower(): hashed for each in settings for _, name, hashed in _hashes(each)}.items())


def with_routes(logged: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The `logged` settings, in which a stand-in still tells each route of the `given` ones from any other."""
    shown = dict(logged)
    for option, name, hashed in _hashes(given):
        shown[option] = {**shown[option], name: stand_in(hashed)}
    return shown
