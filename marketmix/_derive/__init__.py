"""What is derived numerically when a plugin supplies only its formula."""
