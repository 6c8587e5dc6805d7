"""Completes an editable wheel whose backend has left the programs in the work tree.

maturin 1.11 writes them to NAME-VERSION.data/scripts beside the Python package, where no installer looks.
"""

from __future__ import annotations

import base64
import glob
import hashlib
import os
import zipfile
from pathlib import Path


def move_programs_into(wheel: str, folder: str) -> None:
    release = "-".join(os.path.basename(wheel).split("-")[:2])
    scripts = f"{release}.data/scripts"
    # The Python package is in the project's folder, or in a folder such as `python` or `src`.
    patterns = (f"{above}{glob.escape(scripts)}/*" for above in ("", "*/", "*/*/"))
    programs = sorted(path for pattern in patterns for path in Path(folder).glob(pattern) if path.is_file())
    if not programs:
        return
    with zipfile.ZipFile(wheel) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    packed = {member.filename for member, _ in members}
    rows = ""
    for program in programs:
        member, content = zipfile.ZipInfo(f"{scripts}/{program.name}"), program.read_bytes()
        if member.filename not in packed:
            member.external_attr = 0o100755 << 16
            members.append((member, content))
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            rows += f"{member.filename},sha256={digest},{len(content)}\n"
            program.unlink()
    with zipfile.ZipFile(wheel, "w") as archive:
        for member, content in members:
            is_record = member.filename == f"{release}.dist-info/RECORD"
            archive.writestr(member, rows.encode() + content if is_record else content)
