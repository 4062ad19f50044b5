"""The process that drafts questions and judges replies, so that no agent of a trial sees either."""
