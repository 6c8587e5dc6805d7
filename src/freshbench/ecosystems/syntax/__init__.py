"""Reads Go, Rust, JavaScript and TypeScript with tree-sitter. Each job is written once for all of them."""
