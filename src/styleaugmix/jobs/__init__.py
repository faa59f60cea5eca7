"""What every long job shares: its folder, its files, its loop and its workers."""
