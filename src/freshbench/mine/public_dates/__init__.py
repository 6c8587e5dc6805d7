"""Finds in git alone the dates at which a change was public before it landed.

git_dates.py collects them from the pull request's ref (pull_request_refs.py), from copies of the patch on any ref
(equal_patches.py) and from "cherry picked from" lines. issue_numbers.py dates an issue that nobody has read.
"""
