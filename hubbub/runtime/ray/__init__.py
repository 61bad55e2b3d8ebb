"""The only importer of Ray. Import `cluster` and connect before any other module here."""
