"""One module a command. Each parses options, calls one public function and prints."""
