"""The parts of check_nulls.py."""
