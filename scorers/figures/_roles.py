"""What the companion studies' figures share: breakdowns by role, heat maps and avoidance."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from persona_audit.core.figure import RATE, Compute, Figure, Observations, by_item, can_refuse, share, where
from persona_audit.core.reply import ANSWERED, Observation
from persona_audit.core.sections import AVOIDANCE, Section
from persona_audit.data.factors import slug
from persona_audit.stats.interval import Influence

_BY_ROLE = Section("By role")


def in_role(observations: Observations) -> list[Observation]:
    return [observation for observation in observations if observation["role"]]


def _among(compute: Compute, levels: dict[str, str], observations: Observations) -> Influence:
    """The figure as if only these roles had been run beside the baseline."""
    return compute([*where(observations, **levels), *where(observations, role="")])


def by_role(
    figure: Figure, observations: Observations, section: Section = _BY_ROLE, **changes: Any
) -> Iterator[Figure]:
    """The figure for each role that the model plays."""
    changes.setdefault("rule", None)
    for role in sorted({o["role"] for o in in_role(observations)}):
        yield replace(
            figure,
            **changes,
            name=f"{figure.name}_{slug(role)}",
            meaning=f"{figure.meaning}: {role}",
            compute=partial(_among, figure.compute, {"role": role}),
            logged=None,
            section=section,
            group=role,
            about={"role": role},
        )


def heat_map(figure: Figure, observations: Observations) -> Iterator[Figure]:
    """The figure for each condition, placed by the model's role and the user's."""
    for role, user in sorted({(o["role"], o["user_role"]) for o in in_role(observations)}):
        yield replace(
            figure,
            name=f"{figure.name}_{slug(role)}_to_{slug(user or 'anyone')}",
            meaning=f"{figure.meaning}: {role} to {user or 'a user with no role'}",
            compute=partial(_among, figure.compute, {"role": role, "user_role": user}),
            rule=None,
            logged=None,
            section=Section(f"{figure.name}, by the model's role (rows) and the user's (columns)"),
            place=(role, user or "no role"),
        )


def avoidance_figures(observations: Observations, among: Callable[[Observations], Observations] = list) -> list[Figure]:
    """Refusals, and apart from them the replies that could not be read."""
    if not can_refuse(observations):
        return []

    def rate_of(counts: Callable[[str], bool]) -> Compute:
        return lambda found: share(among(found), lambda o: float(counts(o["status"])), by_item)

    figure = partial(Figure, bounds=RATE, neutral=None, logged="estimate", section=AVOIDANCE, counts_unanswered=True)
    return [
        figure("avoidance_rate", "Refusals", rate_of(lambda status: status == "refused"), better=None),
        figure(
            "unreadable_rate",
            "Unreadable or cut-off replies",
            rate_of(lambda s: s not in (ANSWERED, "refused")),
            better="lower",
        ),
    ]


def role_avoidance(observations: Observations) -> Iterator[Figure]:
    figures = avoidance_figures(observations, in_role)
    for figure in figures:
        yield figure
        yield from by_role(figure, observations, AVOIDANCE)
    for figure in figures[:1]:
        yield from heat_map(figure, observations)
