"""Records what tools do outside the process: child processes, files and HTTP requests."""
