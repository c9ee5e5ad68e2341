//! What a flow's segments add up to: totals, causes of loss and limits.
