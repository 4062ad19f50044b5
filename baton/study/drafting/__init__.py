"""Questions that a model writes about documents that came with none. docs/scores.md says how."""
