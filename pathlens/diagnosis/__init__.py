"""Where the time went and whose fault that is, all read from the ledger of waits."""
