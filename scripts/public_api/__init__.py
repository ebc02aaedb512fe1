"""What the packages make public, for the API check and for the manual's reference."""
