"""Direct links between the processes of one user, through shared memory."""
