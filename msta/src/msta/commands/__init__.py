"""Each command parses options, calls one public function and prints."""
