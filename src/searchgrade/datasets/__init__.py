"""Where data comes from and how it is read. Nothing here knows of sandboxes."""
