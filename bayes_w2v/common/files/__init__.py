"""Files that are written whole, that hold arrays, or that stand in for memory."""
