"""Standard errors, intervals, the bootstrap, and tests of residuals."""
