"""What a Python user calls. Each call does all that its command does, prints nothing, and joins the stages."""
