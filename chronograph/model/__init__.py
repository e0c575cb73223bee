"""What a graph is: its definition, its vertices, their values and the errors they meet. Imports nothing of ours."""
