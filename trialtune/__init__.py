"""Clinical studies that tune a device to each participant from their own comparisons."""
