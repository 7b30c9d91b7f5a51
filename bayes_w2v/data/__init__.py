"""Text in; a corpus and its pair counts out."""
