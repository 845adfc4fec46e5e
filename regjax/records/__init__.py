"""What is known of a fit, of groups and of a study, as frozen values.

The studies make these records, the reports show them, and `results` saves and loads them. A field
that is added here is saved under its own name, and loading checks it against its type. Numbers are
in the user's units, and are NaN or infinite where they have no value.
"""
