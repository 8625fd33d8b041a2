"""Results as people and programs read them: terminal, JSON, JUnit and HTML."""
