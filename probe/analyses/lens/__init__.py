"""The lens: from which layer a model prefers the good sentence, and which parts write that."""
