"""``Tabular``: any model behind an encoder of text and gaps."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jaxml.core.data import check_data
from jaxml.engine.host_fit import fit_on_rows
from jaxml.estimators.base import Estimator
from jaxml.estimators.tabular.encoder import Encoder


def _model_has(name: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "model_", self.model), name))


def _of_fitted(part: str, name: str) -> Any:
    return property(lambda self: getattr(getattr(self, part), name))


class Tabular(BaseEstimator):
    """``model``, for a pandas or Polars frame with text and gaps.

    A text, categorical or boolean column becomes a column of 0 and 1 for each category in the training rows,
    where a gap is one more category. Any other category is all zeros. A gap among numbers takes the weighted
    mean of the training rows. ``set_params`` and grids take the model's own keys, such as "alpha".

    Args:
        model: A jaxml model, or any scikit-learn regressor or classifier. Its fitted copy is ``model_``.
        max_categories: A column with more is refused, as it is probably an identifier. The default is
            between 100 and 1,000, by the number of rows.

    >>> import jaxml as jm
    >>> X = pd.DataFrame({"size": [1, 2, None, 4], "city": ["Oslo", "NA", "NA", "Oslo"]})
    >>> model = Tabular(jm.Ridge(0.1)).fit(X, [1.0, 5.0, 5.5, 4.0])
    >>> model.term_names_
    ['size', 'city=NA', 'city=Oslo']
    >>> model.predict(pd.DataFrame({"size": [None], "city": ["Lima"]})).round(1).tolist()
    [3.9]
    """

    classes_, coef_, intercept_ = (_of_fitted("model_", name) for name in ("classes_", "coef_", "intercept_"))
    n_features_in_ = _of_fitted("encoder_", "n_features_in_")
    feature_names_in_ = _of_fitted("encoder_", "feature_names_in_")

    def __init__(self, model: Any, *, max_categories: int | None = None) -> None:
        self.model, self.max_categories = model, max_categories

    def full_key(self, key: str) -> str:
        """A key as scikit-learn spells it: "alpha" is "model__alpha"."""
        return key if key.partition("__")[0] in self._get_param_names() else f"model__{key}"

    def set_params(self, **params: Any) -> Self:
        spelt = {self.full_key(key): value for key, value in params.items()}
        if len(spelt) < len(params):
            raise ValueError(f"A parameter is given both with and without 'model__' among {list(params)}.")
        return super().set_params(**spelt)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        encoder, model = Encoder(self.max_categories), clone(self.checked_model())
        matrix = encoder.encode(encoder.fit_columns(X, sample_weight))
        if isinstance(model, Estimator):
            model.fit(_named(matrix, encoder), y, sample_weight)
        else:
            # A classifier judges its own labels: some accept a single class.
            target = np.zeros(np.asarray(y).shape) if is_classifier(model) and y is not None else y
            data = check_data(matrix, target, sample_weight, classifier=False)
            fit_on_rows(model, replace(data, labels=np.asarray(y)), np.arange(data.n_rows))
        self.encoder_, self.model_ = encoder, model
        return self

    def encode(self, X: Any) -> Any:
        """The rows as ``model_`` reads them."""
        check_is_fitted(self)
        matrix = self.encoder_.transform(X)
        return _named(matrix, self.encoder_) if hasattr(self.model_, "feature_names_in_") else matrix

    def predict(self, X: Any) -> np.ndarray:
        return self._call("predict", X)

    @_model_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._call("predict_proba", X)

    @_model_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        return self._call("decision_function", X)

    @_model_has("predict_interval")
    def predict_interval(self, X: Any, **options: Any) -> np.ndarray:
        return self._call("predict_interval", X, **options)

    @_model_has("_eta")
    def _eta(self, X: Any) -> np.ndarray:
        return self._call("_eta", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R2, as for any scikit-learn estimator."""
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def term_names_(self) -> list[str]:
        """The name of each entry of ``coef_``, or of each encoded column for a model without terms."""
        check_is_fitted(self)
        return getattr(self.model_, "term_names_", None) or self.encoder_.get_feature_names_out().tolist()

    def _call(self, method: str, X: Any, **options: Any) -> np.ndarray:
        rows = self.encode(X)
        return getattr(self.model_, method)(rows, **options)

    def checked_model(self) -> Any:
        if isinstance(self.model, type) or not hasattr(self.model, "get_params"):
            raise TypeError(f"Tabular needs an estimator instance, such as jm.Ridge(), not {self.model!r}.")
        return self.model

    def __sklearn_tags__(self) -> Any:
        tags = deepcopy(get_tags(self.checked_model()))
        tags.input_tags = super().__sklearn_tags__().input_tags
        tags.input_tags.allow_nan, tags.array_api_support = True, False
        return tags


def _named(matrix: np.ndarray, encoder: Encoder) -> pd.DataFrame:
    return pd.DataFrame(matrix, columns=encoder.get_feature_names_out(), copy=False)
