"""PDF reports and the statistics in them."""
