def command() -> None:
    """Example: freshbench ui"""
