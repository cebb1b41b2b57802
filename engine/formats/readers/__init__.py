"""One module for each file format. A module that defines `READER` is found and used."""
