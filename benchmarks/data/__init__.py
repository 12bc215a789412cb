"""The data on which the engines are measured, apart from the tasks' own generated sets."""
