"""The ecosystem of Go modules, and the runner for `go test`."""
