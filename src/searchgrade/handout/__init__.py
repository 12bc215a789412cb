"""A task as an author gets it: the statement, the public data, a start and a check."""
