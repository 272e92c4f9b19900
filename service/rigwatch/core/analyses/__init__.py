"""The analyses that a monitor can run on its windows."""
