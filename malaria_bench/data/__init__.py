"""Built datasets: schema, splits, budgets, shards, cards, loading and the Hub."""
