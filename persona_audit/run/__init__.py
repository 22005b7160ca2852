"""What plans or spends calls."""
