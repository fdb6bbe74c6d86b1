"""The evaluator: matching, AP, counts, clinical measures and intervals."""
