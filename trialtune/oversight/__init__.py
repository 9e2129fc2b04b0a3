"""The audit trail and complete records, as a monitor reads them."""
