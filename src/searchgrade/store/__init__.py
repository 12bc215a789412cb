"""Files that can be trusted later: digests, locks, atomic writes, the cache and the user's private folder."""
