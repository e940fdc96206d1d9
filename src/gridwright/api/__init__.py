"""One function for each command. Import them from `gridwright`."""
