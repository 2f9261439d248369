"""What export takes, one file for each: a file says whether it `recognises` a request, and can `open_source` it."""
