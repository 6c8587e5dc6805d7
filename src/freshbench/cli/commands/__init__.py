"""One module for each command. A command parses its options, calls the pipeline and prints the result."""
