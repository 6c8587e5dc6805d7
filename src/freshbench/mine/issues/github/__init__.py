"""Reads issues and pull requests through GitHub's GraphQL API."""
