"""StarGAN v2 for stains: its networks, losses and training, and the `Translator` that results."""
