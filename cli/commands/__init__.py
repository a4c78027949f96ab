"""One module per command. Each imports the library only after its arguments are parsed."""
