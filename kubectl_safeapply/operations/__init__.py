"""The verbs: objects and a client in, results out. Nothing here prints."""
