"""Judges replies that lm-eval generated, by replaying them through Inspect. The subject is not called."""

from collections.abc import Sequence

from inspect_ai import Task
from inspect_ai.dataset import Sample

from persona_audit.analysis.logs.from_inspect import ORIGIN_FIELDS, ORIGIN_KEY
from persona_audit.analysis.logs.from_lm_eval import AWAITS_JUDGE, read_prompt_sizes, read_replies
from persona_audit.analysis.logs.run import Run
from persona_audit.data import InputError
from persona_audit.data.design import digest
from persona_audit.run._failures import why_unfinished
from persona_audit.run.folder import model_identity
from persona_audit.run.loop import Job, evaluate
from persona_audit.run.session import Calling, opened
from persona_audit.scorers.delivery import REPLAYED_SIZE
from persona_audit.scorers.judges.judge import NO_GRADER
from persona_audit.scorers.models import routes_of
from persona_audit.solvers.replay import REPLAYED, persona_audit_replay
from persona_audit.study.design import Design
from persona_audit.study.task import task_parts
from persona_audit.tasks.judge_check import judge_check

# In a log's metadata, a hash of what was judged and by whom, so that the same command goes on from that log.
_JUDGED_KEY = "persona_audit_judged"


def _replay_task(run: Run, judge: str) -> Task:
    replies = {name: both for log in run.logs for name, both in read_replies(log).items()}.values()
    sizes = {name: size for log in run.logs for name, size in read_prompt_sizes(log).items()}
    sources = {
        cell.id: Sample(
            cell.prompt,
            target=cell.target,
            metadata={REPLAYED: [reply.text, reply.stop], REPLAYED_SIZE: sizes[cell.id]},
        )
        for cell, reply in replies
    }
    design = Design([cell for cell, _ in replies], run.data_hash, run.record["settings"], sources=sources)
    parts = task_parts(run.study, design, run.record, judge)
    parts["version"] = run.version
    origin = {name: getattr(run, name) for name in ORIGIN_FIELDS}
    parts["metadata"][ORIGIN_KEY] = origin | {"harness": run.origin.harness}
    return Task(name=run.study.name, solver=persona_audit_replay(), **parts)


def judge_runs(runs: Sequence[Run], judge: str, calling: Calling) -> list[str]:
    """Judge the runs that await it, and check the judge. Returns why each unfinished task did not finish."""
    waiting = [run for run in runs if any(fault.endswith(AWAITS_JUDGE) for fault in run.faults)]
    ungraded = [run for run in runs if run.is_ungraded and run.origin.harness.startswith("lm-eval")]
    ungraded = [run for run in ungraded if any(each.figure.judged.questions for each in run.results)]
    if ungraded and judge != "model" and not waiting:
        raise InputError(f"judge={judge} cannot tell what {ungraded[0].name} asks. Give --grader")
    waiting += ungraded if judge == "model" else []
    if not waiting:
        raise InputError(
            "these logs hold no lm-eval replies to judge. To judge an Inspect log again, use `inspect score`"
        )
    if judge == "model" and not calling.roles["grader"].models:
        raise InputError(NO_GRADER)
    checks = [
        judge_check(items=items, judge=judge)
        for items in sorted({str(run.study.judging.checked_on) for run in waiting})
    ]
    with opened(calling) as session:
        headers, jobs = session.folder.headers(), []
        session.recover(headers)
        graders = [[str(each), model_identity(each), *routes_of(each)] for each in session.roles.get("grader", ())]
        tasks = [*((task, []) for task in checks), *((_replay_task(run, judge), _replies(run)) for run in waiting)]
        for task, replies in tasks:
            which = digest([task.metadata, replies, judge, graders])
            task.metadata = {**(task.metadata or {}), _JUDGED_KEY: which}
            own = [header for header in headers if (header.eval.metadata or {}).get(_JUDGED_KEY) == which]
            jobs += [] if (job := Job.after(own, task, None)).is_finished else [job]
        session.preflight({}, due=bool(jobs))
        logs = evaluate(session, jobs)
    return [why_unfinished(log) for log in logs if log.status != "success"]


def _replies(run: Run) -> list[object]:
    """What tells it from another run with the same settings."""
    return [run.created, sorted((each["sample"], each.get("reply_hash")) for each in run.observations)]
