"""Where nothing may be written."""

from pathlib import Path

from freshbench.model.errors import InputError


def require_outside_releases(path: Path) -> None:
    """A file that is added to a release damages it, and a folder beside one would be taken for another."""
    for folder in (path.resolve(), *path.resolve().parents):
        is_release = (folder / "manifest.json").is_file() and (folder / "evidence").is_dir()
        is_shelf = folder.name in ("releases", "holdouts") and (folder.parent / "workspace.json").is_file()
        if is_release or is_shelf:
            raise InputError(f"{path} would lie in {folder}, where nothing may be added.", "Name a place outside it.")


def require_free_page(path: Path) -> None:
    """Only a page is replaced, so that a slip cannot overwrite an input."""
    require_outside_releases(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder.", "Give --html a file, such as report.html.")
    if path.exists() and not (path.is_file() and path.suffix.lower() in (".html", ".htm")):
        raise InputError(f"{path} exists, and is not a page.", "Give --html a new file, such as report.html.")
