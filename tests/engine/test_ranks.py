import numpy as np
import pytest

from engine.signals.ranks import median, quantile


@pytest.mark.parametrize("shape", [(1,), (2,), (7,), (3, 40), (2, 3, 9)])
def test_ranks_are_numpys(shape):
    random = np.random.default_rng(0)
    values = random.normal(size=shape)
    assert median(values) == pytest.approx(np.median(values, axis=-1))
    for share in (0, 1, *random.random(5)):
        assert quantile(values, share) == pytest.approx(np.quantile(values, share, axis=-1))
