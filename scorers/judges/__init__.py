"""What is asked about a reply, and who answers."""
