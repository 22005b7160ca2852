"""How memory reaches the model."""
