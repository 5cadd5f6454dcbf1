"""Takes the same scenarios through Argo CD and Flotilla, and compares what each did. See docs/differential.md."""
