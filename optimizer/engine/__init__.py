"""The mathematics of tuning: arrays in, arrays out, no Django."""
