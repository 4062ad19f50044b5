"""A small learned scorer of what to keep of a conversation, after TemporalKV."""
