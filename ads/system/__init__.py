"""The processor, threads, processes, installed packages and telemetry."""
