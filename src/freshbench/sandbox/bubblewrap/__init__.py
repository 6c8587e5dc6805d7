"""The `local` runtime, which starts sandboxes with bubblewrap and needs no daemon."""
