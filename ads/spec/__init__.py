"""The card: what a model says about its frame, its heads, its precision and its origin."""
