"""The ways in: files, and the Recorder."""
