"""Where spans go: the journal, an OTLP backend, and the application's own provider."""
