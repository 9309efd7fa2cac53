"""What an entropy, a loss and an update rule must provide, and what each gets for free."""
