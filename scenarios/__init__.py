"""The bundled scenarios and their texts."""
