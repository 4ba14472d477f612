"""What every package needs, written once and shipped in each wheel as `_common`."""
