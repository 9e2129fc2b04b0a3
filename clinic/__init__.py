"""People, studies, visits and the audit trail."""
