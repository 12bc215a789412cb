"""One module for each subcommand. Its `main` returns the exit status."""
