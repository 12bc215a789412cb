"""What all tasks need to measure a submission: building, the two protocols, output checks and scoring."""
