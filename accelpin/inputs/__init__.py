"""Reading and editing the files and arguments that list requirements."""
