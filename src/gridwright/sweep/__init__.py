"""Campaigns, scheduling and the run store."""
