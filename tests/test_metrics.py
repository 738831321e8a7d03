import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

from jaxml import metrics


@given(st.integers(0, 10**6), st.booleans())
def test_against_scikit_learn(seed, weighted):
    random = np.random.default_rng(seed)
    weight = random.integers(1, 4, 40) * random.random(40) if weighted else None
    y, prediction = random.normal(size=(2, 40, 3))
    labels, guesses = np.array(["a", "b"])[np.arange(40) % 2], random.choice(["a", "b"], 40)
    tied, three = random.integers(0, 6, 40) / 5, random.dirichlet([1, 1, 1], 40)
    for ours, theirs, arguments in [
        (metrics.mse, peer.mean_squared_error, (y, prediction)),
        (metrics.rmse, peer.root_mean_squared_error, (y, prediction)),
        (metrics.mae, peer.mean_absolute_error, (y[:, 0], prediction[:, 0])),
        (metrics.r2, peer.r2_score, (y + 1e6, prediction + 1e6)),
        (metrics.accuracy, peer.accuracy_score, (labels, guesses)),
        (metrics.error_rate, peer.zero_one_loss, (labels, guesses)),
        (metrics.log_loss, peer.log_loss, (labels, tied)),
        (metrics.log_loss, peer.log_loss, (np.arange(40) % 3, three)),
        (metrics.roc_auc, peer.roc_auc_score, (labels, tied)),
    ]:
        assert ours(*arguments, sample_weight=weight) == pytest.approx(
            theirs(*arguments, sample_weight=weight)
        )


def test_auc_tells_close_scores_apart_and_is_nan_for_one_class():
    assert metrics.roc_auc([0, 1, 0, 1], 1 + np.arange(4) * 1e-9) == 0.75
    assert np.isnan(metrics.roc_auc([1, 1, 1], [0.1, 0.2, 0.3]))


def test_under_the_callers_transformations():
    y = jnp.array([1.0, 2.0])
    assert jax.jit(jax.grad(lambda p: metrics.mse(y, p)))(jnp.zeros(2)).tolist() == [-1, -2]
    assert jax.vmap(lambda p: metrics.r2(y, p))(jnp.array([[1.0, 2.0], [1.5, 1.5]])).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("metric", "y", "prediction", "message"),
    [
        (metrics.mse, [1, 2], [1], "length 1"),
        (metrics.mse, [1, 2], [[1, 2], [1, 2]], "target"),
        (metrics.log_loss, [0, 1], [-1.0, 2.0], "between 0 and 1"),
        (metrics.log_loss, [0, 1, 2], [0.1, 0.2, 0.3], "3 class"),
        (metrics.accuracy, [0, 1], [0.2, 0.9], "labels"),
        (metrics.accuracy, ["a", "b"], [0, 1], "labels"),
    ],
)
def test_mismatches_are_refused(metric, y, prediction, message):
    with pytest.raises(ValueError, match=message):
        metric(y, prediction)
