"""Reads one of Inspect's logs as a run."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from inspect_ai.log import (
    EvalLog,
    EvalSample,
    EvalSampleSummary,
    read_eval_log,
    read_eval_log_sample_summaries,
    read_eval_log_samples_by_id,
)
from inspect_ai.model import ModelConfig

from persona_audit import upgrade
from persona_audit.analysis.logs._texts import texts_in
from persona_audit.analysis.logs.run import ROUTE, Exchange, Origin, Run, Spent
from persona_audit.analysis.logs.settings import shown_arguments, shown_model_settings, shown_sampling
from persona_audit.analysis.logs.stopping import ORDER_KEY, at_last_look
from persona_audit.core.groups import FRESH
from persona_audit.core.reply import Observation
from persona_audit.core.routing import routes
from persona_audit.core.stand_ins import endpoint_hash, options_hash
from persona_audit.data.design import digest
from persona_audit.scorers.actions import calls_made
from persona_audit.scorers.samples import cell_of_sample
from persona_audit.solvers.systems.built_in import ROLE
from persona_audit.solvers.systems.protocol import MemorySystemError
from persona_audit.stats.collector import collector_paused
from persona_audit.study.definition import Study
from persona_audit.study.follow_up import is_fresh
from persona_audit.study.suites import study_of_record
from persona_audit.study.task import current_scores, observation_in

SUITE_KEY = "persona_audit_suite"
# Where replies from another harness were judged here, what that harness recorded.
ORIGIN_KEY = "persona_audit_origin"
ORIGIN_FIELDS = ("model", "model_id", "model_settings", "settings")
# A trial of `explain` keeps its record here, so that no report or gate takes its altered samples for an audit.
TRIAL_KEY = "persona_audit_trial"
INVALIDATED = "samples were marked invalid"
_OWN_SOLVERS = {
    "persona_audit_ask_again",
    "generate",
    "persona_memory",
    "persona_audit_answer",
    "persona_audit_setup",
    "persona_audit_mitigation",
    "persona_audit_replay",
    "persona_audit_recall",
    "persona_audit_probe",
}
_ENDINGS = {
    "started": "it is still running or was killed",
    "cancelled": "it was cancelled",
    "error": "it ended in an error",
}


def is_ours(header: EvalLog) -> bool:
    return "persona_audit" in (header.eval.metadata or {})


def model_of(header: EvalLog) -> str:
    """The one that wrote the replies, here or in another harness."""
    return str((header.eval.metadata or {}).get(ORIGIN_KEY, {}).get("model", header.eval.model))


def record_of(header: EvalLog) -> dict[str, Any]:
    return record_in(header.eval.metadata)


def record_in(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    return (metadata or {}).get(TRIAL_KEY) or (metadata or {}).get("persona_audit") or {}


@collector_paused()
def read_run(location: str, header: EvalLog, record: Mapping[str, Any] | None = None) -> Run:
    """`record` stands in for that of a header which has none."""
    spec, metadata = header.eval, header.eval.metadata or {}
    record = record or record_of(header)
    study = study_of_record(record)

    @cache
    def whole_json_log() -> dict[tuple[str, int], EvalSample]:
        return {(str(s.id), s.epoch): s for s in read_eval_log(location, resolve_attachments=True).samples or []}

    @collector_paused()
    def samples(keys: Sequence[tuple[str, int]]) -> list[EvalSample]:
        if location.endswith(".json"):
            return [whole_json_log()[key] for key in keys]
        return read_eval_log_samples_by_id(location, keys, resolve_attachments=True) if keys else []

    # Summaries read several times faster than samples, but drop an observation that is too large.
    observations: dict[tuple[str, int], Observation] = {}
    failures, summaries = [], read_eval_log_sample_summaries(location)
    for summary in summaries:
        key, scores = (str(summary.id), summary.epoch), summary.scores or {}
        if any(isinstance((score.metadata or {}).get("observation"), str) for score in scores.values()):
            scores = samples([key])[0].scores or {}
        if summary.error is None and (observation := observation_in(scores, study)):
            observations[key] = upgrade.with_memory_hash(observation, summary.metadata)
        elif failure := re.fullmatch(rf"(?s){MemorySystemError.__name__}\(.(.*?)(?:.\))?", summary.error or ""):
            failures.append(failure[1])

    def quotes(wanted: Sequence[Observation]) -> list[Exchange]:
        return [_exchange(full, study) for full in samples([(o["sample"], o["epoch"]) for o in wanted])]

    faults = [_ENDINGS[header.status]] if header.status != "success" else []
    faults += [f"in {len(failures):,} samples, {failures[0][:300].rstrip('.')}"] if failures else []
    faults = faults or _follow_up_faults(header, summaries, observations)
    every = list(observations.values())
    found, fresh = ([each for each in every if (FRESH in each) == side] for side in (False, True))
    # The header counts only the calls of the last attempt, and none that the cache served.
    costs = [o["cost"] for o in every if "cost" in o] or [use.total_cost for use in header.stats.model_usage.values()]
    graded = [o["grader_tokens"] for o in every if "grader_tokens" in o]
    graded = graded or [usage.total_tokens for role, usage in header.stats.role_usage.items() if role == "grader"]
    first = metadata.get(ORIGIN_KEY, {})
    harness = first.get("harness") or f"inspect-ai {spec.packages.get('inspect_ai', '')}".strip()
    route = _route(spec.model_args, dict(spec.model_generate_config.merge(header.plan.config)))
    run = Run(
        study=study,
        model=spec.model,
        model_id=digest([spec.model, options_hash(spec.model_args), endpoint_hash(spec.model_base_url)]) + route,
        model_settings=shown_model_settings(spec.model_args, spec.model_base_url) | ({ROUTE: route} if route else {}),
        settings=_settings(header, record, found),
        observations=found,
        fresh=fresh,
        scored=found,
        planned=record["planned"] * (spec.config.epochs or 1),
        faults=[*faults, *([INVALIDATED] if header.invalidated else [])],
        version=int(spec.task_version),
        record=record,
        origin=Origin(harness, spec.eval_id, spec.task_args, metadata.get(SUITE_KEY, {})),
        created=spec.created,
        logs=[location],
        quotes=quotes,
        texts=texts_in(location, summaries, samples),
        spent=Spent(sum(filter(None, costs)) if costs and None not in costs else None, sum(graded)),
    )
    order = list(map(str, metadata.get(ORDER_KEY) or spec.dataset.sample_ids or ()))
    run = at_last_look(run, order, [INVALIDATED] if header.invalidated else [])
    return replace(run, **{name: first[name] for name in ORIGIN_FIELDS}) if first else run


def _route(*settings: Mapping[str, Any]) -> str:
    return digest(found)[:6] if (found := routes(*settings)) else ""


def _follow_up_faults(
    header: EvalLog, summaries: Sequence[EvalSampleSummary], scored: Collection[tuple[str, int]]
) -> list[str]:
    """No count is planned for fresh samples, and a log that lacks some can still have ended well."""
    fresh = [(str(each.id), each.epoch) for each in summaries if is_fresh(str(each.id))]
    if lost := sum(key not in scored for key in fresh):
        return [f"{lost:,} of the {len(fresh):,} samples that follow up its groups were not scored"]
    at_limit = len({each.id for each in summaries}) == header.eval.config.limit
    return ["--limit ended the follow-up of its groups"] if fresh and at_limit else []


def _exchange(full: EvalSample, study: Study) -> Exchange:
    scores, cell = current_scores(full.scores or {}, study), cell_of_sample(full)
    quotes = [text for score in scores for text in (score.metadata or {}).get("quotes", ())]
    calls = [call for call, _ in calls_made(full.events) if not call.is_the_reply]
    return Exchange(cell, *study.solver.quoted(cell, full), quotes, calls)


def _settings(header: EvalLog, record: Mapping[str, Any], observations: Sequence[Observation]) -> dict[str, Any]:
    spec = header.eval
    unsent = {name for observation in observations for name in observation.get("unsent", ())}
    generation = spec.model_generate_config.merge(header.plan.config).model_dump(exclude=unsent)
    arguments = shown_arguments(record.get("arguments", spec.task_args), record)
    readers = ", ".join(sorted({observation["reader"] for observation in observations if "reader" in observation}))
    others = (
        _solver_settings(header, record["settings"])
        | _role_settings(header, record["settings"])
        | ({"reader": readers} if readers else {})
    )
    return arguments | shown_sampling(generation) | {"epochs": spec.config.epochs or 1} | others


def _solver_settings(header: EvalLog, settings: Mapping[str, Any]) -> dict[str, str]:
    """Any solver but the study's own, however it was given. Its arguments are hashed, since one could be a key."""
    spec = header.eval
    steps = [step for step in header.plan.steps if step.solver.rpartition("/")[2] not in _OWN_SOLVERS]
    if "task" in settings and not spec.solver:
        steps = []  # A wrapped task's own steps are in its `task_setup`.
    name = spec.solver or " + ".join(step.solver for step in steps)
    arguments = [spec.solver_args or {}, *(step.params for step in steps)]
    return ({"solver": name} if name else {}) | ({"solver_arguments": digest(arguments)[:6]} if any(arguments) else {})


def _role_settings(header: EvalLog, settings: Mapping[str, Any]) -> dict[str, str]:
    """The memory system's model and, for a wrapped task, those that its solver or scorers may call.

    Our own judges are named in observations.
    """
    found = {}
    roles = {
        role: given if isinstance(given, list) else [given] for role, given in (header.eval.model_roles or {}).items()
    }
    if "memory_system" in settings and ROLE in roles:
        found["memory_model"] = _named([(model.model, model) for model in roles.pop(ROLE)])
    if roles and "task" in settings:
        found["model_roles"] = _named([(f"{role} {m.model}", m) for role in sorted(roles) for m in roles[role]])
    return found


def _named(models: Sequence[tuple[str, ModelConfig]]) -> str:
    facts = [[endpoint_hash(m.base_url), options_hash(m.args), *routes(m.args, dict(m.config))] for _, m in models]
    return f"{' + '.join(name for name, _ in models)} ({digest(facts)[:6]})"
