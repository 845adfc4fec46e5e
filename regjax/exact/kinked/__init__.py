"""Exact fits of a linear model under MAE, a quantile or the Huber loss."""
