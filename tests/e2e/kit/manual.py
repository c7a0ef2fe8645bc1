"""The examples on the manual's pages, and a shell to run them in."""

import re

from support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# What would run until it is stopped ends once it has caught up, or has begun to serve.
_TAILRACE = """
tailrace() {
    case " $* " in
    *" --print "*) ;;
    *" replicate "* | *" run "*) set -- "$@" --once ;;
    *" serve "*)
        log=$(mktemp -p .)
        "$PROGRAM" "$@" --listen 127.0.0.1:0 2>"$log" &
        until grep -q 'serving the pipelines' "$log"; do kill -0 $!; sleep 0.05; done
        kill $!
        wait $!
        return ;;
    esac
    "$PROGRAM" "$@"
}
"""


def code_blocks(path, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", path.read_text(), re.S | re.M)


def shown(page, language="sh"):
    return code_blocks(
        ROOT / "README.md" if page == "README" else ROOT / f"docs/{page}.md", language
    )


def replaced(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def run_in_shell(program, script):
    """Gives what it prints. Every command must succeed."""
    program.env["PROGRAM"] = str(program.binary)
    program.launcher = ["bash", "-ec", f"{_TAILRACE}{script}\nwait"]
    try:
        return program.run().stdout
    finally:
        program.launcher = []
