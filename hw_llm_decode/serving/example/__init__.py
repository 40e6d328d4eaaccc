"""The worked answers to the server's four policies. The server runs this very code, unless a plan names a folder."""
