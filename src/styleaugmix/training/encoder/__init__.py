"""Makes a pretrained encoder blind to stain, without labels."""
