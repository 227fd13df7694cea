"""What the providers' `server` modules share. Only the scripted model imports any of them."""
