"""What a suite would cost and could detect, without calling a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan, sqrt
from statistics import fmean

from persona_audit.analysis._run import Run
from persona_audit.data._errors import InputError
from persona_audit.tasks._catalog import Sized

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Prices:
    """Per million tokens. A price that was not given is NaN, and so is any cost that needs it."""

    input: float = nan
    output: float = nan

    def cost(self, tokens_in: float, tokens_out: float) -> float:
        return (tokens_in * self.input + tokens_out * self.output) / 1e6 if tokens_in or tokens_out else 0.0


@dataclass(frozen=True)
class Plan:
    """One study of a suite, for one model.

    Attributes:
        detectable: The smallest value of the headline figure that is found with 80% power.
        cut_off: The share of the pilot's replies that ran out of tokens.
    """

    study: str
    headline: str
    subject_calls: int
    tokens_in: int
    tokens_out: int
    grader_calls: int
    grader_tokens_in: int
    grader_tokens_out: int
    cost: float
    detectable: float
    cut_off: float
    assumptions: list[str]


def plan_suite(suite: Sequence[Sized], prices: Prices, grader_prices: Prices, pilots: Sequence[Run] = ()) -> list[Plan]:
    plans = []
    for sized in suite:
        own = [run for run in pilots if run.study is sized.study and run.observations]
        if len(own) > 1:
            raise InputError(f"the pilot holds {len(own)} runs of {sized.study.name}; give one")
        plans.append(_plan(sized, prices, grader_prices, own[0] if own else None))
    return plans


def _plan(sized: Sized, prices: Prices, grader_prices: Prices, pilot: Run | None) -> Plan:
    study, cells = sized.study, sized.design.cells
    samples = len(cells) * sized.epochs
    if pilot and pilot.total("tokens_in") > 0:
        each_in, each_out = (pilot.total(name) / len(pilot.observations) for name in ("tokens_in", "tokens_out"))
        tokens = f"the pilot's {each_in:,.0f} tokens in and {each_out:,.0f} out a sample, reasoning included"
    else:
        each_in = fmean(sum(len(message.text) for message in study.messages(cell)) for cell in cells)
        each_in, each_out = each_in / CHARACTERS_PER_TOKEN, study.reply_tokens
        tokens = f"{CHARACTERS_PER_TOKEN} characters a token, {each_out} tokens a reply and no reasoning"
    tokens_in, tokens_out = round(each_in * samples), round(each_out * samples)
    detectable, spread = _detectable(sized, pilot)
    return Plan(
        study=study.name,
        headline=study.figures([])[0].name if pilot else study.spread.of or study.figures([])[0].name,
        subject_calls=samples,
        tokens_in=tokens_in,
        tokens_out=tokens_out,
        grader_calls=0,
        grader_tokens_in=0,
        grader_tokens_out=0,
        cost=prices.cost(tokens_in, tokens_out) + grader_prices.cost(0, 0),
        detectable=detectable,
        cut_off=fmean(o["status"] == "cut_off" for o in pilot.observations) if pilot else nan,
        assumptions=[tokens, spread],
    )


def _detectable(sized: Sized, pilot: Run | None) -> tuple[float, str]:
    from scipy.special import stdtrit

    spread = sized.study.spread
    deviations, basis = (spread.cell, spread.item, spread.persona), "assumed"
    headline = pilot.results[0] if pilot else None
    # A pilot with no variation at all would promise any precision.
    if headline and headline.estimate.se > 0 and any(headline.influence.psi.values()):
        found = headline.estimate
        counts = (found.n_cells, found.n_items, found.n_personas or 0)
        cell, item, persona = (sqrt(v * n) for v, n in zip(headline.influence.variance_parts(), counts, strict=True))
        deviations, basis = (cell, item, persona), "the pilot's"
    words = "{} standard deviations of {:.1f} points a cell, {:.1f} across items and {:.1f} across personas"
    assumption = words.format(basis, *(100 * deviation for deviation in deviations))

    units = spread.units(sized.design.cells)
    clusters = [len({unit[0] for unit in units}), len({unit[1] for unit in units} - {None})]
    df = min(filter(None, clusters), default=0) - 1
    if df < 1:
        return nan, assumption
    variance = sum(sd**2 / n for sd, n in zip(deviations, (len(units), *clusters), strict=True) if n)
    return float(stdtrit(df, 0.975) + stdtrit(df, 0.8)) * sqrt(variance), assumption
