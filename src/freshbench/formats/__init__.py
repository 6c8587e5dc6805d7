"""File and text formats that several stages share: rows, diffs, compression, encodings and prose."""
