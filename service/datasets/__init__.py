"""The data sets of a server's users: uploads, the list of what is there, and a look at each."""
