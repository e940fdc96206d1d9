"""The local trace viewer."""
