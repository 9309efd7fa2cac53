"""What each family of plugin must provide, and what it gets for free."""
