"""TLS for the tests' own servers."""

import ssl
import subprocess
from pathlib import Path


def self_signed(folder: Path, certified_for: str) -> tuple[ssl.SSLContext, Path]:
    """A server's context, and its certificate for a name such as IP:127.0.0.1."""
    key, certificate = folder / "tls.key", folder / "tls.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    subprocess.run(
        ["openssl", *request.split(), "-addext", f"subjectAltName={certified_for}"]
        + ["-keyout", str(key), "-out", str(certificate)],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate


def issue(folder: Path, name: str, by: Path | None = None, host: str = "") -> Path:
    """Makes NAME.key and NAME.pem: a CA, or a certificate that such a CA signs."""
    certificate = folder / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
    command += ["-subj", f"/CN={name}", "-out", str(certificate)]
    command += ["-keyout", str(certificate.with_suffix(".key"))]
    if by:
        command += ["-CA", str(by), "-CAkey", str(by.with_suffix(".key"))]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    if host:
        command += ["-addext", f"subjectAltName={host}"]
    subprocess.run(command, check=True, capture_output=True)
    return certificate
