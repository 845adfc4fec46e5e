"""From a trace and an optimum to a verdict: the status, the checks, the cause and the advice."""
