"""The schema of the settings: `general` has those of a whole run, and `task` those that tasks share."""
