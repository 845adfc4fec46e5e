"""Terminal text, result files, figures and pages."""
