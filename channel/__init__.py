"""The wire between the agents, and the commands."""
