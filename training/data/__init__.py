"""What training reads: the replay buffer, batches, negative samples and their schedule."""
