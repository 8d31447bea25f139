"""Predict from neighbours: the vote, scikit-learn's interface, and tuning."""
