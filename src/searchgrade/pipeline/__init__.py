"""What the workflow's rules call: the plan of a run, and the function behind each step."""
