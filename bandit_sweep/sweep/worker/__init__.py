"""What a job does. It knows nothing of how it was launched."""
