"""Loading a Hugging Face model, and running it with hooks."""
