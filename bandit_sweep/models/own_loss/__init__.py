"""What lets an agent fit any network by a loss of its own, with further outputs and parameters."""
