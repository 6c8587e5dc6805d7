"""What `freshbench report` computes and prints. Start with summary.py, which assembles the report."""
