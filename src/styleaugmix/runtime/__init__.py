"""What every long job shares: its folder, its loop, its devices and its workers."""
