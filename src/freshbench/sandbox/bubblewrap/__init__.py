"""The `local` runtime, which makes sandboxes with bubblewrap and needs no daemon."""
