"""What people read and publish."""
