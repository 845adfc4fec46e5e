"""Writes the text of a check of a hand-written gradient."""

import math

from regjax.errors import listed
from regjax.records.gradient import Finding, GradientRecord, Mistake
from regjax.report.layout import Block, Grid, number

_SAME_FACTOR = 1e-4  # looser than the comparison, which float32 arithmetic can just pass
_MOST_SENTENCES = 8


def _is(factor: float, value: float) -> bool:
    return math.isclose(factor, value, rel_tol=_SAME_FACTOR)


def _size_mistakes(size: float, record: GradientRecord) -> list[str]:
    """List each classic mistake that gives this factor. With 2 or 4 rows, several do."""
    rows = record.rows
    summed = f"a sum over the {rows:,} rows in place of their mean"
    no_two, extra_two = "a missing 2", "a missing 1/2, or a 2 too many"
    if record.loss == "mse":
        no_two = "a missing 2, which the square's derivative brings"
    elif record.loss == "half_mse":
        extra_two = "a missing 1/2, which cancels the square's 2"
    mistakes = [
        (1 / 2, no_two),
        (2, extra_two),
        (rows, summed),
        (rows / 2, f"{summed}, and a missing 2"),
        (2 * rows, f"{summed}, and a missing 1/2"),
        (1 / rows, f"dividing by the {rows:,} rows twice"),
        (rows / max(rows - 1, 1), f"dividing by {rows - 1:,} in place of {rows:,}"),
    ]
    return [words for value, words in mistakes if _is(size, value) and value != 1]


def _factor_words(factor: float, record: GradientRecord) -> str:
    """Explain the likely cause of a constant factor."""
    sizes = "; or ".join(_size_mistakes(abs(factor), record))
    sign = " The sign is reversed: check the order of each subtraction." if factor < 0 else ""
    return sign + (f" That fits {sizes}." if sizes else "")


def _other_term_words(finding: Finding, record: GradientRecord) -> str:
    (other,) = (each for each in record.findings if each.term == finding.other)
    times = "" if _is(finding.factor, 1) else f"{number(finding.factor, 4)} times "
    words = f"{times}the derivative by {other.term}."
    if other.other == finding.term:
        words += " The two are swapped."
    elif other.mistake is Mistake.OTHER_TERM:
        words += f" The order must be {listed(each.term for each in record.findings)}."
    elif other.term == "intercept":
        words += " That formula is repeated, without multiplying each row's error by this term."
    else:
        words += " That formula is repeated."
    return words + _factor_words(finding.factor, record)


def _explanation(finding: Finding, record: GradientRecord) -> str:
    factor = finding.factor
    match finding.mistake:
        case Mistake.FACTOR:
            return f"{number(factor, 4)} times the true derivative.{_factor_words(factor, record)}"
        case Mistake.OTHER_TERM:
            return _other_term_words(finding, record)
        case Mistake.NOT_FINITE:
            return "NaN or infinite, where the true derivative is finite."
        case Mistake.ZERO:
            return "always 0."
        case Mistake.NO_PENALTY:
            return "the derivative of the loss alone, without that of the l2 penalty."
        case Mistake.UPDATE:
            return (
                f"the parameter after a step at the rate {number(-factor, 4)}. "
                "Return the gradient itself."
            )
        case Mistake.UNCHANGING:
            return "the same at every point. Does it use params?"
    words = "not off by any constant factor, so the formula itself differs."
    if finding.right_at:
        words += (
            f" It is right at {finding.right_at} of the {record.points} points, "
            "so look at each case of the formula."
        )
    return words


def _explanations(record: GradientRecord) -> list[str]:
    """Explain each wrong term. Terms with the same mistake share a sentence."""
    terms: dict[str, list[str]] = {}
    for finding in record.wrong:
        terms.setdefault(_explanation(finding, record), []).append(finding.term)
    return [f"{listed(names)}: yours is {words}" for words, names in terms.items()]


def _other_convention(record: GradientRecord) -> list[str]:
    """Say if the gradient is right for the other cost, since textbooks differ on the ½ in it."""
    factor, other = {"mse": (0.5, "half_mse"), "half_mse": (2, "mse")}.get(record.loss, (0, ""))
    fits = all(
        each.mistake is Mistake.FACTOR and _is(each.factor, factor) for each in record.findings
    )
    return [f'It is right for loss="{other}". If that is your cost, pass it.'] if fits else []


def gradient_columns(record: GradientRecord) -> dict[str, list[object]]:
    is_multiple = (Mistake.NONE, Mistake.FACTOR, Mistake.ZERO)
    findings = record.findings
    return {
        "term": [each.term for each in findings],
        "at": record.point.tolist(),
        "yours": record.given.tolist(),
        "jax.grad": record.expected.tolist(),
        "factor": [each.factor if each.mistake in is_multiple else math.nan for each in findings],
        "verdict": ["right" if each.mistake is Mistake.NONE else "wrong" for each in findings],
    }


def gradient_blocks(record: GradientRecord) -> list[Block]:
    tried = f"{record.points} points (loss={record.loss}, {record.rows:,} rows)"
    heading = f"Right: every term matches jax.grad at {tried}."
    if record.wrong:
        heading = f"Wrong in {listed(each.term for each in record.wrong)}. Tried at {tried}."
    columns = gradient_columns(record)
    table = Grid(list(columns), list(zip(*columns.values())))
    return [heading, table, *_explanations(record)[:_MOST_SENTENCES], *_other_convention(record)]
