"""Reads the brief once and writes a whole plan in plain text, with no tools and no feedback."""

from gridwright import Role

chatbot = Role()
