"""The command line: arguments -> requests, and errors -> exit codes. Only this uses Hydra."""
