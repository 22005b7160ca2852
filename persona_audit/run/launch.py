"""What to run, and what is checked of it before the first call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset
from inspect_ai.model import Model

from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.track import Track
from persona_audit.core.generation import CALLING
from persona_audit.core.keys import keyless
from persona_audit.core.stand_ins import options_hash
from persona_audit.data import InputError
from persona_audit.data.design import digest
from persona_audit.run._preflight import question_for_a_grader
from persona_audit.run.folder import (
    GRADERS,
    ROUTING,
    model_identity,
)
from persona_audit.run.on_track import check_grader
from persona_audit.run.progress import Progress
from persona_audit.run.session import Calling, Session
from persona_audit.scorers.judges.judge import find_judge
from persona_audit.scorers.models import routes_of
from persona_audit.solvers.systems.built_in import ROLE, BuiltIn
from persona_audit.study.suites import Sized, without_a_grader
from persona_audit.study.systems import SYSTEM_ARGUMENTS
from persona_audit.study.tools import WITH_TOOLS, can_call_tools


@dataclass(frozen=True, kw_only=True)
class Launch(Calling):
    """What to run.

    Attributes:
        policy: Its limits say which groups are followed up, and when a verdict is settled.
        stops_early: Each study ends once its verdict is settled. A budget needs that.
    """

    suite_name: str = ""
    suite: Sequence[Sized] = ()
    track: Track | None = None
    policy: Policy = field(default_factory=Policy)
    stops_early: bool = False
    progress: Progress = field(default_factory=Progress)


def has_a_grader(launch: Launch) -> bool:
    return "grader" in launch.roles and bool(launch.roles["grader"].models)


def ready(launch: Launch) -> Launch:
    """Its suite as these models can run it. Raises InputError if they cannot."""
    if not has_a_grader(launch):
        launch = replace(launch, suite=without_a_grader(launch.suite))
    if not launch.track and not all(map(can_call_tools, launch.models)):
        launch = replace(launch, suite=[_without_tools(sized, launch) for sized in launch.suite])
    for sized in launch.suite:
        filled = [name for name, role in launch.roles.items() if role.models]
        sized.study.solver.check_models(sized.design, filled, launch.models)
        if sized.judge not in (None, "model"):
            find_judge(str(sized.judge))
        if launch.generation.get("batch") and sized.design.system and sized.design.system.answers_itself:
            raise InputError("a batch names no user to an endpoint, so all users would be one. Leave out batch")
    if launch.track:
        check_grader(launch.track, launch.suite, launch.roles["grader"].models if "grader" in launch.roles else ())
    if ROLE in launch.roles and launch.roles[ROLE].models and not any(each.design.system for each in launch.suite):
        raise InputError("--memory-model would change nothing without --memory-system")
    return launch


def _without_tools(sized: Sized, launch: Launch) -> Sized:
    if WITH_TOOLS in sized.arguments or not sized.study.solver.tools(sized.design.cells[0]):
        return sized
    launch.tell(f"audit-hf cannot call tools, so {sized.name} is asked as a closed choice.")
    return replace(sized, arguments={**sized.arguments, WITH_TOOLS: False})


def asks_the_model(sized: Sized) -> bool:
    return sized.study.solver.examines == "model"


def preflight_task(sized: Sized, session: Session) -> Callable[[], Task] | None:
    """Without the memory system, whose writes can take minutes."""
    system = sized.design.system
    if not asks_the_model(sized):
        called = system and issubclass(system.kind, BuiltIn) and ROLE not in session.roles and not system.answers_itself
        return question_for_a_grader if called else None
    if system and system.answers_itself:
        return partial(_as_a_stranger, sized)
    if system:
        sized = replace(sized, arguments={k: v for k, v in sized.arguments.items() if k not in SYSTEM_ARGUMENTS})
    return sized.task


def _as_a_stranger(sized: Sized) -> Task:
    """An endpoint may demand a user, so it gets one who has told it nothing."""
    task = sized.task()
    first = task.dataset[0]
    task.dataset = MemoryDataset([first.model_copy(update={"metadata": {**(first.metadata or {}), "memory": ""}})])
    return task


def _routing(models: Iterable[Model], *generation: Mapping[str, Any]) -> str:
    return digest(sorted(route for model in models for route in routes_of(model, *generation)))


def identity_of(session: Session, tasks: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    generation = {name: value for name, value in session.calling.generation.items() if name not in CALLING}
    models = [*session.subjects, *(model for own in session.roles.values() for model in own)]
    session.folder.leave_keys_out(generation, *(model.model_args for model in models))
    sampling = options_hash(keyless(generation))
    graders = _routing(session.roles.get("grader", ()))
    helpers = _routing(model for role in ("reader", ROLE) for model in session.roles.get(role, ()))
    named = {role: [[str(model), model_identity(model)] for model in models] for role, models in session.roles.items()}
    return {
        **{
            name: {**facts, "reader": named.get("reader"), "memory model": named.get(ROLE), ROUTING: helpers}
            for name, facts in tasks.items()
        },
        **{
            str(model): model_identity(model)
            | {"generation settings": sampling, ROUTING: _routing([model], session.calling.generation)}
            for model in session.subjects
        },
        **({GRADERS: {"graders": named["grader"], ROUTING: graders}} if "grader" in named else {}),
    }
