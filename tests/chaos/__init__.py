"""A seeded run that keeps committing while it breaks things, and then checks the promises of docs/architecture.md."""
