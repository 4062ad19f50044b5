"""The process that fits artefacts, so that its memory is given back before a run starts."""
