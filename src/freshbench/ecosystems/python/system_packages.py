"""Which conda-forge package or service stands for a system package, a program or a header."""

import re
from typing import NamedTuple

from freshbench.model.config import Service


class SystemPackage(NamedTuple):
    """Each field is a list of names, separated by spaces."""

    debian: str
    """Without `-dev` and version numbers."""
    programs: str = ""
    headers: str = ""


SYSTEM_PACKAGES = {
    "bison": SystemPackage("bison", "bison"),
    "bzip2": SystemPackage("libbz", "bzip2", "bzlib.h"),
    "cairo": SystemPackage("libcairo", "", "cairo.h"),
    "cmake": SystemPackage("cmake", "cmake"),
    "cyrus-sasl": SystemPackage("libsasl", "", "sasl/sasl.h"),
    "enchant": SystemPackage("enchant libenchant", "enchant-2", "enchant.h"),
    "ffmpeg": SystemPackage("ffmpeg libavcodec libavformat", "ffmpeg ffprobe", "libavcodec/avcodec.h"),
    "fish": SystemPackage("fish", "fish"),
    "flex": SystemPackage("flex", "flex"),
    "freetype": SystemPackage("libfreetype", "", "ft2build.h"),
    "gcc": SystemPackage("", "cc gcc"),
    "gdal": SystemPackage("gdal-bin libgdal", "gdal-config", "gdal.h"),
    "geos": SystemPackage("libgeos", "geos-config", "geos_c.h"),
    "gettext": SystemPackage("gettext", "msgfmt msgmerge xgettext"),
    "ghostscript": SystemPackage("ghostscript", "gs"),
    "git-lfs": SystemPackage("git-lfs", "git-lfs"),
    "gmp": SystemPackage("libgmp", "", "gmp.h"),
    "gnupg": SystemPackage("gnupg gpg", "gpg"),
    "graphviz": SystemPackage("graphviz libgraphviz", "dot neato", "graphviz/cgraph.h"),
    "gxx": SystemPackage("", "c++ g++"),
    "hdf5": SystemPackage("libhdf", "h5cc", "hdf5.h"),
    "imagemagick": SystemPackage("imagemagick libmagickwand", "magick"),
    "jq": SystemPackage("jq", "jq"),
    "krb5": SystemPackage("libkrb", "krb5-config", "krb5.h gssapi/gssapi.h"),
    "lcms2": SystemPackage("liblcms", "", "lcms2.h"),
    "libcurl": SystemPackage("libcurl libcurl-openssl libcurl-gnutls", "curl-config", "curl/curl.h"),
    "libegl": SystemPackage("libegl libegl-mesa"),
    "libffi": SystemPackage("libffi", "", "ffi.h"),
    "libgl": SystemPackage("libgl libgl-mesa-glx"),
    "libjpeg-turbo": SystemPackage("libjpeg libjpeg-turbo", "", "jpeglib.h"),
    "libmagic": SystemPackage("libmagic", "", "magic.h"),
    "libpng": SystemPackage("libpng", "", "png.h"),
    "libpq": SystemPackage("libpq", "pg_config", "libpq-fe.h"),
    "libsndfile": SystemPackage("libsndfile", "", "sndfile.h"),
    "libsodium": SystemPackage("libsodium", "", "sodium.h"),
    "libspatialite": SystemPackage("libspatialite libsqlite-mod-spatialite"),
    "libtiff": SystemPackage("libtiff", "", "tiff.h"),
    "libwebp": SystemPackage("libwebp", "", "webp/decode.h"),
    "libxml2-devel": SystemPackage("libxml", "xml2-config", "libxml/parser.h libxml/xmlversion.h"),
    "libxslt": SystemPackage("libxslt xsltproc", "xslt-config xsltproc", "libxslt/xslt.h"),
    "make": SystemPackage("make", "make"),
    "mercurial": SystemPackage("mercurial", "hg"),
    "ninja": SystemPackage("ninja-build", "ninja"),
    "nodejs": SystemPackage("nodejs npm", "node npm"),
    "openjdk": SystemPackage("default-jre default-jdk openjdk-jre openjdk-jdk", "java"),
    "openldap": SystemPackage("libldap", "", "lber.h ldap.h"),
    "openssh": SystemPackage("openssh-client", "ssh ssh-keygen"),
    "openssl": SystemPackage("libssl", "openssl", "openssl/ssl.h openssl/opensslv.h"),
    "pandoc": SystemPackage("pandoc", "pandoc"),
    "pango": SystemPackage("libpango", "", "pango/pango.h"),
    "pkg-config": SystemPackage("pkg-config pkgconf", "pkg-config"),
    "poppler": SystemPackage("poppler-utils", "pdfinfo pdftoppm pdftotext"),
    "procps-ng": SystemPackage("procps", "ps pgrep"),
    "proj": SystemPackage("libproj proj-bin", "proj", "proj.h"),
    "rsync": SystemPackage("rsync", "rsync"),
    "subversion": SystemPackage("subversion", "svn"),
    "swig": SystemPackage("swig", "swig"),
    "tesseract": SystemPackage("tesseract-ocr libtesseract", "tesseract"),
    "unixodbc": SystemPackage("unixodbc", "odbc_config", "sql.h"),
    "unzip": SystemPackage("unzip", "unzip"),
    "xz": SystemPackage("liblzma xz-utils", "xz", "lzma.h"),
    "yaml": SystemPackage("libyaml", "", "yaml.h"),
    "zlib": SystemPackage("zlib1g libz", "", "zlib.h"),
    "zsh": SystemPackage("zsh", "zsh"),
}
"""By the name on conda-forge. The compilers are only for tests that call them, because a build finds its own."""
PORTS: dict[Service, str] = {"postgresql": "5432", "redis": "6379"}
OTHER_SERVICES = re.compile(
    r"mysql|maria|mssql|sqlserver|oracle|mongo|rabbit|(py)?amqp|kafka|elasticsearch|opensearch|memcache|cassandra"
    r"|cockroach|clickhouse|minio|localstack|azurite|selenium|postgis",
    re.IGNORECASE,
)
"""Those that cannot be started."""


def _stem(debian: str) -> str:
    return re.sub(r"-?\d[\d.]*|-dev$|-headless$", "", re.split("[=:]", debian)[0])


def from_debian(name: str) -> str | None:
    found = (conda for conda, names in SYSTEM_PACKAGES.items() if _stem(name) in map(_stem, names.debian.split()))
    return next(found, None)


def of_library(name: str) -> str | None:
    """Builds name a library with or without "lib", in any case."""
    name = name.lower().removeprefix("lib")
    found = (candidate for candidate in (name, f"lib{name}") if candidate in SYSTEM_PACKAGES)
    return next(found, None) or from_debian(f"lib{name}")


def has_headers(library: str) -> bool:
    package = of_library(library)
    return bool(package and SYSTEM_PACKAGES[package].headers)


def providing(program_or_header: str) -> str | None:
    for conda, names in SYSTEM_PACKAGES.items():
        if program_or_header in f"{names.programs} {names.headers}".split():
            return conda
    return None


def service_of(name: str) -> Service | None:
    """The service that an image, an action or a package provides."""
    if re.search(r"client|tools|-dev\b|commander|exporter", name):
        return None
    if re.search(r"\b(postg(res(ql)?|is)|pgvector|timescaledb)(\b|\d)", name):
        return "postgresql"
    return "redis" if re.search(r"\b(redis|valkey)\b", name) else None
