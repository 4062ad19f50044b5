"""What may cross between the processes, and in what order."""
