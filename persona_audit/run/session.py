"""A run's models and log folder, from the lock to the last call."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from inspect_ai import Task
from inspect_ai.model import GenerateConfig, Model, cache_clear

from persona_audit.data import InputError
from persona_audit.data.documents import validated
from persona_audit.data.errors import PreflightError
from persona_audit.run._models import BATCHING, can_batch, close, open_model
from persona_audit.run._preflight import Preflight, question_for_a_grader
from persona_audit.run.folder import Folder, held
from persona_audit.run.meter import Meter
from persona_audit.scorers.models import CALLING

# Inspect's own default is to retry a dead endpoint for ever.
_DEFAULT_CALLING = {"max_retries": 8}


@dataclass(frozen=True, kw_only=True)
class Role:
    """The models in one of Inspect's roles, such as `grader`."""

    models: Sequence[str] = ()
    base_url: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    max_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class Calling:
    """Whom to call, and where the logs go.

    Attributes:
        generation: Fields of Inspect's `GenerateConfig`.
        tell: Shows a sentence to the user.
    """

    log_dir: str
    models: Sequence[str] = ()
    base_url: str | None = None
    model_options: Mapping[str, Any] = field(default_factory=dict)
    generation: Mapping[str, Any] = field(default_factory=dict)
    roles: Mapping[str, Role] = field(default_factory=dict)
    display: Any = None
    tell: Callable[[str], None] = lambda _: None


@dataclass(frozen=True)
class Session:
    calling: Calling
    folder: Folder
    subjects: list[Model]
    roles: dict[str, list[Model]]
    meter: Meter

    @property
    def models(self) -> list[Model]:
        return [*self.subjects, *(model for models in self.roles.values() for model in models)]

    @property
    def logging(self) -> dict[str, Any]:
        """Inspect's options for the logs and the screen."""
        # The preflight turns the display off, and Inspect would leave it so.
        display = self.calling.display or os.environ.get("INSPECT_DISPLAY", "full")
        # The cache already keeps every finished call, so no buffer of samples is needed.
        return {
            "log_dir": self.calling.log_dir,
            "log_realtime": False,
            "display": display,
            "score_display": display != "none",
        }

    def adjustments(self, model: Model) -> dict[str, Any]:
        return self.folder.adjustments.get(str(model), {})

    def options(self, subject: Model | None = None) -> dict[str, Any]:
        """Inspect's options for calling this subject, or for calling the roles alone."""
        given = {"cache": self.folder.cache, **_DEFAULT_CALLING, **self.calling.generation}
        if subject is None:
            given = {name: value for name, value in given.items() if name in CALLING - {"batch", "extra_headers"}}
        return given | (self.adjustments(subject) if subject else {}) | {"model_roles": self.roles or None}

    def preflight(self, first_task: Callable[[], Task] | None, due: bool = True) -> None:
        """Roles come first, so that a dead grader costs no subject call. Nothing is called if nothing is `due`."""
        known = set(self.folder.adjustments)
        try:
            for role, models in self.roles.items():
                for model in models:
                    options = self.options() | {"model_roles": None}
                    found = self._tried(Preflight(model, question_for_a_grader, options, role), f"{role} {model}", due)
                    model.config = model.config.merge(GenerateConfig(**found))
            for model in self.subjects if first_task else ():
                self._tried(Preflight(model, first_task or Task, self.options(model)), str(model), due)
        except PreflightError:
            for model in self.subjects:
                if str(model) not in known and not self.folder.cache.scopes:
                    cache_clear(str(model))  # The folder does not say which weights gave these replies.
            raise

    def _tried(self, preflight: Preflight, key: str, due: bool) -> dict[str, Any]:
        if due:
            self.calling.tell(f"Checking the {preflight.role} {preflight.model}.")
            if key in self.folder.adjustments:
                preflight.check_alive()
            else:
                self.folder.adjustments[key] = preflight.adjustments()
        found = self.folder.adjustments.get(key, {})
        if unsent := [name for name, value in found.items() if value is None]:
            self.calling.tell(f"{preflight.model} is never sent {' or '.join(unsent)}, so the run goes without.")
        if budget := found.get("max_tokens"):
            self.calling.tell(f"{preflight.model} reasons, so its budget for a reply is raised to {budget:,} tokens.")
        return found


@contextmanager
def opened(calling: Calling) -> Iterator[Session]:
    validated(GenerateConfig, calling.generation, "generation setting")
    batch = calling.generation.get("batch")
    subjects = [open_model(name, calling.base_url, calling.model_options) for name in dict.fromkeys(calling.models)]
    if batch and (unable := [str(model) for model in subjects if not can_batch(model)]):
        raise InputError(
            f"batch would only raise the calls in flight to 10,000 for {', '.join(unable)}. "
            f"Inspect uses the batch APIs of {', '.join(BATCHING)}"
        )
    given = {name: role for name, role in calling.roles.items() if role.models}
    roles = {name: [open_model(m, role.base_url, role.options) for m in role.models] for name, role in given.items()}
    with held(calling.log_dir) as folder:
        for name, models in roles.items():
            for model in models:
                own = GenerateConfig(
                    cache=folder.cache,
                    max_tokens=given[name].max_tokens,
                    batch=batch if can_batch(model) else None,
                    attempt_timeout=calling.generation.get("attempt_timeout"),
                )
                model.config = model.config.merge(own)
        session = Session(calling, folder, subjects, roles, Meter(calling.log_dir))
        for model in session.models:
            session.meter.attach(model)
        try:
            yield session
        finally:
            session.meter.save()
            for model in subjects:
                close(model)
