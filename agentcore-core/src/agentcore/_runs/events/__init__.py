"""What a follower is told of a run, whether that is read live or from the journal."""
