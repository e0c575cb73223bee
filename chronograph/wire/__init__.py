"""What travels in the topics, and how it is encoded. Imports only the model."""
