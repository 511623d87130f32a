"""Shell scripts that stand in for interpreters and tools, so that tests need no download and no second Python."""


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def write_fake_python(path, version):
    """Write an interpreter that answers the queries of deploy/python.sh, and creates environments that link to it."""
    return write_script(
        path,
        f"""case "$*" in
*version_info*) echo {version} ;;
*_base_executable*) readlink -f "$0" ;;
*"import ensurepip"*) ;;
"-m venv --without-pip "*) mkdir -p "$4/bin" && ln -s "$0" "$4/bin/python" ;;
"-m ensurepip"*) ln -s "$0" "$(dirname "$0")/pip" ;;
*) exit 1 ;;
esac""",
    )
