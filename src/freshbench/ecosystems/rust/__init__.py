"""The ecosystem of Cargo packages, and the runner for `cargo test`."""
