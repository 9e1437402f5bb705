"""What a DVC project needs of the library: checked parameters, fingerprints, work folders."""
