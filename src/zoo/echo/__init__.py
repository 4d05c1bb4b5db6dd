"""Echo, zoo's own model: a ranker that knows how viewers echo each other, and a writer."""
