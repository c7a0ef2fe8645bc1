"""Service accounts: their keys, their roles, and the tokens that they sign in for."""

import base64
import json
import secrets
import time
from dataclasses import dataclass, field
from functools import cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.bigquery.errors import ApiError, Json
from support.server import PASSWORD_MARK, new_password

TOKEN_URL = "https://oauth2.googleapis.com/token"
GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
SCOPES = [f"https://www.googleapis.com/auth/{name}" for name in ("bigquery", "cloud-platform")]

DATA_VIEWER = frozenset({"datasets.get", "tables.get", "tables.list", "tables.getData"})
DATA_EDITOR = DATA_VIEWER | {"tables.create", "tables.update", "tables.updateData", "tables.delete"}
JOB_USER = frozenset({"jobs.create"})


@cache
def rsa_key(name: str) -> rsa.RSAPrivateKeyWithSerialization:
    """One for each name, since making a key is slow."""
    return rsa.generate_private_key(65537, 2048)


def pem(key: rsa.RSAPrivateKeyWithSerialization) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


def _encode(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def _decode(text: str) -> bytes:
    raw = base64.urlsafe_b64decode(text + "==")
    if _encode(raw) != text:
        raise ValueError("not unpadded base64url")
    return raw


def assertion(key_file: Json, **changes: object) -> str:
    """A signed JWT, as a client makes it."""
    now = int(time.time())
    claims = {"iss": key_file["client_email"], "scope": SCOPES[0], "aud": TOKEN_URL}
    parts = {"alg": "RS256", "typ": "JWT"}, claims | {"iat": now, "exp": now + 3600} | changes
    text = ".".join(_encode(json.dumps(part).encode()) for part in parts)
    key = serialization.load_pem_private_key(key_file["private_key"].encode(), None)
    assert isinstance(key, rsa.RSAPrivateKey)
    return f"{text}.{_encode(key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


class GrantError(Exception):
    pass


@dataclass
class Account:
    project: str
    permissions: frozenset[str] = DATA_EDITOR  # on the dataset, but for jobs
    key_id: str = field(default_factory=new_password)
    token_seconds: int = 3600
    tokens: dict[str, float] = field(default_factory=dict)  # with the moments that they expire
    sign_ins: int = 0
    public_key: rsa.RSAPublicKey = field(default_factory=lambda: rsa_key("account").public_key())

    @property
    def email(self) -> str:
        return "mirror@shop.iam.gserviceaccount.invalid"

    def key_file(self) -> Json:
        return {
            "type": "service_account",
            "project_id": self.project,
            "private_key_id": self.key_id,
            "private_key": pem(rsa_key("account")),
            "client_email": self.email,
        }

    def _check(self, jwt: str) -> None:
        try:
            *parts, signature = map(_decode, jwt.split("."))
            header, claims = map(json.loads, parts)
            signed = jwt.rpartition(".")[0].encode()
            self.public_key.verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        except (ValueError, InvalidSignature):
            raise GrantError("Invalid JWT Signature.") from None
        if header.get("alg") != "RS256" or header.get("kid", self.key_id) != self.key_id:
            raise GrantError("Invalid JWT Signature.")
        if claims.get("iss") != self.email:
            raise GrantError("Invalid grant: account not found")
        if claims.get("aud") != TOKEN_URL:
            raise GrantError("Invalid JWT: Failed audience check.")
        if not set(claims.get("scope", "").split()) & set(SCOPES):
            raise GrantError("Invalid OAuth scope or ID token audience provided.")
        start, end = claims.get("iat", 0), claims.get("exp", 0)
        if not start - 60 <= time.time() < end <= start + 3600:
            raise GrantError("Invalid JWT: Token must be a short-lived token (60 minutes).")

    def sign_in(self, form: dict[str, str]) -> Json:
        if form.get("grant_type") != GRANT_TYPE:
            raise GrantError("Invalid grant_type")
        self._check(form.get("assertion", ""))
        # The mark makes any test fail in which the program shows a token.
        token = f"ya29.{PASSWORD_MARK}{secrets.token_urlsafe(24)}"
        self.tokens[token] = time.monotonic() + self.token_seconds
        self.sign_ins += 1
        return {"access_token": token, "expires_in": self.token_seconds, "token_type": "Bearer"}

    def authenticate(self, header: str) -> None:
        scheme, _, token = header.partition(" ")
        if scheme != "Bearer" or self.tokens.get(token, 0) < time.monotonic():
            raise ApiError(401, "authError", "Request had invalid authentication credentials.")
