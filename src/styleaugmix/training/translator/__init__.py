"""Training a StarGAN v2 on stains."""
