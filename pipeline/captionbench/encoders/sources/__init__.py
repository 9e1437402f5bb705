"""One module per library of networks. Each is imported only when it is used."""
