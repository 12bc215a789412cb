"""Running the steps of a grading in worker processes, for `grade` and for the workflow alike."""
