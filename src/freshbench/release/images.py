"""The images that a release names."""

from freshbench.model.errors import InputError
from freshbench.release.edition import Release
from freshbench.sandbox.oci import Image, image_of


def images_of(edition: Release) -> dict[str, Image]:
    """By task id."""
    stacks, bases = {name: one.snapshot.stack for name, one in edition.by_id.items()}, edition.manifest.bases
    if lacking := next((stack.base for stack in stacks.values() if stack.base.digest not in bases), None):
        raise InputError(
            f"Release {edition.manifest.version} does not give the digest of its base system, {lacking.reference}.",
            "Publish a new version from the workspace that built it.",
        )
    return {name: image_of(stack, bases[stack.base.digest]) for name, stack in stacks.items()}
