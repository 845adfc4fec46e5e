"""The command line: arguments -> requests, and errors -> exit codes. Hydra stays in this package."""
