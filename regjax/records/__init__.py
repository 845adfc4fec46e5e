"""What is known of a fit, of groups and of a study, as frozen values."""
