"""What hosts call: the record, models, retries, the budget, rates and tools."""
