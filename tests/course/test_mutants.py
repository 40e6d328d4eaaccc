"""A sample of the mutants that scripts/mutants.py makes. Each fails the checker, or is listed as harmless."""

import pytest

from mutants import OPS, how_caught, sample
from mutations import mutants_of

MUTANTS = [mutant for op in OPS for mutant in mutants_of(op)]
SAMPLE = sample([each for each in MUTANTS if each.kind == "block"], 24) + sample(MUTANTS, 36)

# By a part of the mutant's label: why it gives right results.
HARMLESS = {
    "k_strides[1] + d, mask=(n[:, None] < keys) & (d < D), other=[[": "those lanes are multiplied by zero, or masked",
    "c_stride + n, mask=inside, other=[[": "those lanes are never stored",
    "(d[None, :] < D), other=[[": "a part with no keys has a weight of zero, and the other lanes are never stored",
    "& (c < latent), other=[[": "those lanes are multiplied by zero, or never stored",
    "columns = tl.program_id(1) * BLOCK + tl.arange(0, [[BLOCK → 1024": "that is the launcher's own block size",
}


@pytest.mark.parametrize(
    "mutant",
    [pytest.param(each, marks=[pytest.mark.slow] if number % 4 else []) for number, each in enumerate(SAMPLE)],
    ids=lambda mutant: mutant.label,
)
def test_a_mutant_is_caught_or_harmless(mutant):
    assert (how_caught(mutant) is None) == any(part in mutant.label for part in HARMLESS)
