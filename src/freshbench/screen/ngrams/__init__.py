"""Turns text into hashed n-grams, and finds sets of n-grams in documents. It knows nothing of git or tasks.

Every build screens against history, which uses only NumPy (`tokens.py`, `index.py`). A corpus is far larger, so its
scan is compiled (`numba_*.py`, `weights.py`). Numba takes about a second and 120 MB to load, so only a scan of a corpus
imports those files. Both use the channels that `tokens.py` defines, but their hashes cannot be mixed.
"""
