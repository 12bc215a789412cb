"""One module for each rule of the workflow. `graph` puts them in order, and `grade` runs the same steps."""
