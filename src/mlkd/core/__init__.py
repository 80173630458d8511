"""What every other layer shares: errors, the model card and atomic writes."""
