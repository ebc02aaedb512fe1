"""Drivers do the waiting that the kernel does not. Start at driver.py."""
