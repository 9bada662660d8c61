"""Makes every judgement of the record, as pure functions with versions. It imports no store."""
