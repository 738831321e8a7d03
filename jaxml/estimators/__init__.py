"""The scikit-learn estimators. Each is little more than a choice of loss."""
