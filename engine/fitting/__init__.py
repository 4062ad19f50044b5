"""What is fitted once and kept: artefacts, and how they are made."""
