"""The dense task's data: its layout, generator and BEIR import."""
