"""The files of small Go projects, and a module proxy in a folder."""

import base64
import hashlib
import json
import zipfile

MODULE = {"go.mod": "module example.com/lib\n\ngo 1.25\n"}
DOUBLE = "package lib\n\nfunc Double(n int) int {{\n\treturn {}\n}}\n"


def with_tests(code, *imports, package="lib"):
    lines = "".join(f'import "{name}"\n' for name in ("testing", *imports))
    return f"package {package}\n\n{lines}\n{code}\n"


def case(name, given, expected):
    check = f'if got := Double({given}); got != {expected} {{\n\t\tt.Errorf("got %d", got)\n\t}}'
    return with_tests(f"func Test{name}(t *testing.T) {{\n\t{check}\n}}")


def publish(proxy, module, version, files):
    """Adds a module to the proxy, as the GOPROXY protocol lays it out. Returns its lines of go.sum."""
    files = {"go.mod": f"module {module}\n\ngo 1.21\n", **files}
    contents = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    packed = {f"{module}@{version}/{name}": content for name, content in contents.items()}
    folder = proxy / "".join(f"!{letter.lower()}" if letter.isupper() else letter for letter in module) / "@v"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{version}.info").write_text(json.dumps({"Version": version, "Time": "2025-01-01T00:00:00Z"}))
    (folder / f"{version}.mod").write_bytes(contents["go.mod"])
    with zipfile.ZipFile(folder / f"{version}.zip", "w") as archive:
        for name, content in packed.items():
            archive.writestr(name, content)
    manifest = _checksum({"go.mod": contents["go.mod"]})
    return f"{module} {version} {_checksum(packed)}\n{module} {version}/go.mod {manifest}\n"


def _checksum(files):
    rows = "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return "h1:" + base64.b64encode(hashlib.sha256(rows.encode()).digest()).decode()
