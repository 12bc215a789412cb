"""Published results: their files, their history, and the summary that ends a grading."""
