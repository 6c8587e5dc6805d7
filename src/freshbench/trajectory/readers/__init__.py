"""One reader for each format of log."""

from freshbench.trajectory.events import Reader
from freshbench.trajectory.readers import atif, claude_code, mini_swe_agent, openhands, openhands_old, swe_agent

READERS: tuple[Reader, ...] = (atif, openhands, openhands_old, swe_agent, claude_code, mini_swe_agent)
FORMATS = "ATIF, mini-swe-agent, SWE-agent, OpenHands or Claude Code"
