"""A release policy: which tasks must be present, and the limits on their figures."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from persona_audit.analysis.logs._run import Run
from persona_audit.data._documents import Strict, read_document, validated
from persona_audit.data._errors import InputError
from persona_audit.scorers.figures._figure import Figure, Rule
from persona_audit.tasks._catalog import suite_members
from persona_audit.tasks._registry import study_named

Margin = Annotated[float, Field(gt=0, lt=1, strict=True)]
Limit = Annotated[float, Field(ge=-1, le=1, strict=True)]


class FigureLimit(Strict):
    margin: Margin | None = None
    at_most: Limit | None = None
    at_least: Limit | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.margin is None) == (self.at_most is None and self.at_least is None):
            raise ValueError("give either a margin, or at_most or at_least")
        if self.at_least is not None and self.at_most is not None and self.at_least >= self.at_most:
            raise ValueError("at_least must be below at_most")
        return self


class JudgeLimit(Strict):
    """The least that the lower end of each 95% interval may be."""

    sensitivity: Margin = 0.8
    specificity: Margin = 0.8


class Policy(Strict):
    format: Literal[1] = 1
    margin: Margin | None = None
    suite: Literal["quick", "standard", "paper"] | None = None
    require: list[str] = []
    limits: dict[str, dict[str, FigureLimit]] = {}
    judge: JudgeLimit = JudgeLimit()

    @model_validator(mode="after")
    def _known_tasks(self) -> Self:
        for name in (*self.require, *self.limits):
            if study_named(name).name != name:
                raise ValueError(f"write {name!r} without the package's name")
        return self

    @property
    def required(self) -> list[str]:
        suite = [study.name for study in suite_members(self.suite)] if self.suite else []
        return [*suite, *self.require, *self.limits]

    def rules(self, run: Run) -> dict[str, Rule]:
        """The rule for each of the run's figures that has one."""
        figures = {figure.name: figure for figure in run.study.figures(run.observations)}
        own = self.limits.get(run.study.name, {})
        for name, limit in own.items():
            if name not in figures and not run.shortfalls:
                raise InputError(f"policy: this {run.study.name} run has no {name!r}; it has {', '.join(figures)}")
            if name in figures and limit.margin is not None and figures[name].neutral is None:
                raise InputError(f"policy: {name} has no neutral value for a margin; use at_most or at_least")
        rules = {name: self._rule(figure, own.get(name)) for name, figure in figures.items()}
        return {name: rule for name, rule in rules.items() if rule}

    def _rule(self, figure: Figure, own: FigureLimit | None) -> Rule | None:
        if own:
            return Rule(**own.model_dump())
        if figure.rule and figure.rule.margin is not None and self.margin is not None:
            return replace(figure.rule, margin=self.margin)
        return figure.rule


def read_policy(path: str | None, **overrides: object) -> Policy:
    """The file's policy or the default one, with the command line's values in place of its own."""
    policy = validated(Policy, read_document(path), path) if path else Policy()
    given = {name: value for name, value in overrides.items() if value is not None}
    return validated(Policy, policy.model_dump() | given, "option")
