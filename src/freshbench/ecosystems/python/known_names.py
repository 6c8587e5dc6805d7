"""The trusted tables from what an error names to the package that supplies it.

Anyone can register the name of a module on an index, so a name that is not here needs the project's own word.
"""

from packaging.utils import canonicalize_name


def _pairs(text: str) -> dict[str, str]:
    return {name: package or name for name, _, package in (word.partition("=") for word in text.split())}


PACKAGE_OF_MODULE = _pairs(
    """
    aiofiles aiohttp aioresponses aiosqlite alembic annotated_types anyio appdirs arrow asgiref astroid async_timeout
    asyncpg attr=attrs attrs babel bcrypt bleach blinker boto3 botocore brotli bs4=beautifulsoup4 build cachetools
    cattrs celery certifi cffi chardet charset_normalizer click cloudpickle colorama coverage Crypto=pycryptodome
    Cryptodome=pycryptodomex cryptography cv2=opencv-python-headless Cython dask dateutil=python-dateutil decorator
    defusedxml deprecated dill dirty_equals distlib distutils=setuptools dj_database_url django dns=dnspython docutils
    dotenv=python-dotenv email_validator eventlet exceptiongroup execnet factory=factory-boy faker fakeredis fastapi
    filelock flaky flask flexmock freezegun fsspec gevent git=GitPython google.protobuf=protobuf graphviz greenlet
    grpc=grpcio h11 h2 h5py html5lib httpcore httpretty httpx hypothesis idna importlib_metadata importlib_resources
    inline_snapshot IPython isodate itsdangerous jinja2 jmespath joblib jsonschema jwt=PyJWT lark lxml
    markdown markdown_it=markdown-it-py markupsafe marshmallow matplotlib mock more_itertools moto msgpack msgspec
    multipart=python-multipart mypy mypy_extensions nacl=PyNaCl nbformat networkx numpy objgraph openpyxl
    OpenSSL=pyOpenSSL orjson packaging pandas parameterized paramiko pathspec pendulum pexpect PIL=pillow pip
    pkg_resources=setuptools<81 platformdirs pluggy polars pretend psutil psycopg psycopg2=psycopg2-binary py pyarrow
    pydantic pydantic_settings pyfakefs pygments pyparsing pytest_asyncio pytest_benchmark pytest_cov pytest_django
    pytest_httpbin pytest_httpserver pytest_httpx pytest_mock pytest_subtests pytest_timeout
    python_multipart pytz redis regex requests requests_mock responses respx rest_framework=djangorestframework rich
    ruamel.yaml scipy serial=pyserial setuptools simplejson six sklearn=scikit-learn sniffio socks=PySocks
    sortedcontainers sphinx sqlalchemy starlette structlog sympy syrupy tabulate tenacity testfixtures testtools
    time_machine toml tomli tomli_w tomlkit torch tornado tqdm trio trustme twisted typeguard typer typing_extensions
    typing_inspect tzdata tzlocal ujson urllib3 uvicorn uvloop vcr=vcrpy virtualenv watchdog webtest websockets werkzeug
    wheel wrapt xarray xdist=pytest-xdist xmltodict yaml=PyYAML zmq=pyzmq zope.interface zstandard
    """
)

PLUGIN_OF_FIXTURE = _pairs(
    """
    aiohttp_client=pytest-aiohttp aiohttp_server=pytest-aiohttp anyio_backend=anyio benchmark=pytest-benchmark
    class_mocker=pytest-mock data_regression=pytest-regressions datadir=pytest-datadir db=pytest-django
    event_loop=pytest-asyncio faker file_regression=pytest-regressions fp=pytest-subprocess freezer=pytest-freezer
    fs=pyfakefs httpbin=pytest-httpbin httpserver=pytest-httpserver httpx_mock=pytest-httpx mocker=pytest-mock
    module_mocker=pytest-mock requests_mock=requests-mock respx_mock=respx rf=pytest-django
    script_runner=pytest-console-scripts session_mocker=pytest-mock settings=pytest-django
    shared_datadir=pytest-datadir snapshot=syrupy subtests=pytest-subtests time_machine=time-machine
    unused_tcp_port=pytest-asyncio worker_id=pytest-xdist
    """
)

PLUGIN_OF_SETTING = {
    r"(no-)?cov\b.*": "pytest-cov",
    r"n(\d*|auto)|numprocesses|dist|xdist_group": "pytest-xdist",
    r"asyncio\b.*|asyncio_\w+": "pytest-asyncio",
    r"timeout": "pytest-timeout",
    r"benchmark(-.*)?": "pytest-benchmark",
    r"django_settings_module|django_db|ds|reuse-db|no-?migrations": "pytest-django",
    r"randomly-.*": "pytest-randomly",
    r"reruns|flaky": "pytest-rerunfailures",
    r"disable-socket|allow-hosts": "pytest-socket",
    r"env": "pytest-env",
    r"trio(_mode)?": "pytest-trio",
    r"anyio(_mode)?": "anyio",
    r"doctest-plus|doctest_plus": "pytest-doctestplus",
    r"hypothesis-.*": "hypothesis",
    r"vcr|record-mode": "pytest-recording",
    r"html": "pytest-html",
    r"instafail": "pytest-instafail",
    r"order": "pytest-order",
}
"""By the name of an option without its dashes, of a setting or of a marker."""

TRUSTED_PACKAGES = frozenset(
    canonicalize_name(line.partition("<")[0])
    for table in (PACKAGE_OF_MODULE, PLUGIN_OF_FIXTURE, PLUGIN_OF_SETTING)
    for line in table.values()
)


def package_of_module(module: str) -> str | None:
    """A requirement line. A namespace such as `google` is known by its first two names."""
    parts = module.split(".")
    return PACKAGE_OF_MODULE.get(".".join(parts[:2])) or PACKAGE_OF_MODULE.get(parts[0])
