"""A folder or a glob of a user's own files, as a task's documents."""
