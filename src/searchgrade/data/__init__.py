"""What all tasks need to get and verify their data: requests, manifests, downloads, models and BEIR."""
