"""Telling when the terms of one far row are so large that their rounding drowns the other rows.

What is left then looks like collinear terms, and a fit would drop them without a word.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxml.core.compiling import EPS
from jaxml.core.status import Status
from jaxml.core.tiles import Rows
from jaxml.models.basis import Design, Frame

MAX_ERROR = 1e-3
_FAR_BITS = 7
"""A value is outlying from two to this power times its column's usual distance."""
_RULING_BITS = 17


def swamping(frame: Frame, rows: Rows, degree: Any) -> Any:
    """The rounding in a far row's second largest term, against the usual size of that term.

    Its largest does no harm, since that term alone then fits the row.
    """
    middle = _middle(frame, rows)
    return swamping_about(middle, exponent_sums(middle, rows), rows, degree)


def rules_a_term(frame: Frame, rows: Rows, degree: Any) -> Any:
    """Whether one row's term is so large that next to nothing is left once its loss has flattened out."""
    middle = _middle(frame, rows)
    bits = _bits(middle, exponent_sums(middle, rows), rows).max()
    return (bits > _FAR_BITS) & (degree * bits > _RULING_BITS)


def _middle(frame: Frame, rows: Rows) -> Any:
    off_centre = jnp.where(rows.weight[:, None] > 0, jnp.abs(rows.X - frame.shift), jnp.inf)
    return jnp.where(off_centre == off_centre.min(axis=0), rows.X, -jnp.inf).max(axis=0)


def _exponents(middle: Any, rows: Rows) -> tuple[Any, Any]:
    """Of the distances from ``middle``, and which of those are more than rounding."""
    distance = jnp.where(rows.weight[:, None] > 0, jnp.abs(rows.X - middle), 0.0)
    return jax.lax.bitcast_convert_type(distance, jnp.int64) >> 52, distance > 16 * EPS * jnp.abs(middle)


def exponent_sums(middle: Any, rows: Rows) -> Any:
    """A total and a count per column. Their ratio gives a geometric mean, which resists outliers."""
    exponent, apart = _exponents(middle, rows)
    return jnp.stack([(exponent * apart).sum(axis=0), apart.sum(axis=0)])


def _bits(middle: Any, sums: Any, rows: Rows) -> Any:
    exponent, apart = _exponents(middle, rows)
    return jnp.where(apart, exponent - sums[0] / sums[1], 0.0)


def swamping_about(middle: Any, sums: Any, rows: Rows, degree: Any) -> Any:
    """For some of the rows, given a usual value of each column and the ``exponent_sums`` of all."""
    bits = _bits(middle, sums, rows)
    first = bits.max(axis=1)
    second = jnp.where(jnp.arange(bits.shape[1]) == bits.argmax(axis=1)[:, None], 0, bits).max(axis=1)
    return jnp.where(first > _FAR_BITS, EPS * 2 ** ((degree - 1) * first + second), 0.0).max()


def unless_drowned(status: Any, design: Design, frame: Frame, rows: Rows, degree: Any, alpha: Any) -> Any:
    """For a fit with no estimate of its own. A penalty on standardised terms holds what is lost at zero."""
    exposed = (alpha == 0) | (not design.standardize)
    return jnp.where(
        exposed & (swamping(frame, rows, degree) > MAX_ERROR), jnp.int8(Status.IMPRECISE), status
    )
