"""What the packages make public, for the snapshot in api/ and for the manual's reference."""
