"""From files, folders and archives to pairs."""
