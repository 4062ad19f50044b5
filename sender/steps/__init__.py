"""The bundled steps. Every module below this package is found and loaded by name."""
