"""`baton advise`: from documents and a model to a scenario that is worth running."""
