"""What a network that estimates states may be given, where the training rows show it helps."""
