"""The bundled worlds. They use the public API alone."""
