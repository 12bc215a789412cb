"""Reports across rounds and results: the leaderboard with its page, and calibration."""
