"""`python -m searchgrade` is the `searchgrade` command."""

from searchgrade.cli import main

main()
