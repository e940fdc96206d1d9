"""The Task protocol, and one folder for each task."""
