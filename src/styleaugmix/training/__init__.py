"""One trainer for each kind of model."""
