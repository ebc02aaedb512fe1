"""Turns a page of a thread's steps into the rows of a timeline, and into a picture of its path."""
