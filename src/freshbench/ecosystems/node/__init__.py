"""The ecosystem of JavaScript and TypeScript projects, and their test runners."""
