"""Addresses and logins: each ssl-mode does what it says, and no password crosses in clear."""

from dataclasses import replace

from kit.marks import into
from kit.reports import assert_explained, listed
from mysql.kit import on_mariadb, pipeline_of
from support.proxy import Proxy
from support.server import PASSWORD_MARK, free_port, new_password
from support.tls import issue

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
CLIENT_HELLO = b"\x16\x03\x01"


def is_encrypted(program, user, parameters, host="127.0.0.1", refused=None):
    """Checks the source through a proxy, which tells whether the queries could be read."""
    with Proxy(user.port) as proxy:
        proxy.recording = True
        address = proxy.reroute(user.address).replace("@127.0.0.1", f"@{host}")
        run = program.run("check", f"{address}?{parameters}", status=1 if refused else 0)
    assert PASSWORD_MARK.encode() not in proxy.requests, parameters
    if refused:
        assert refused in run.stdout + run.stderr, parameters
    return user.user.encode() not in proxy.requests


def assert_stops(pipeline, address, *mentions):
    """A pipeline that has run does not go on trying."""
    run = replace(pipeline, source_address=address).start().expect_exit(1, timeout=60)
    assert_explained(run, *mentions)
    assert "trying again" not in run.stderr


def test_a_server_with_tls(own_server, program, sqlite, tmp_path):
    ca, stranger = issue(tmp_path, "ca"), issue(tmp_path, "stranger")
    certificate = issue(tmp_path, "server", ca, "IP:127.0.0.1")
    client, impostor = issue(tmp_path, "client", ca), issue(tmp_path, "impostor", stranger)
    server = own_server(ssl_ca=ca, ssl_cert=certificate, ssl_key=certificate.with_suffix(".key"))

    def showing(certificate):
        return f"ssl-cert={certificate}&ssl-key={certificate.with_suffix('.key')}"

    with server.database() as source:
        source.execute(TABLE)
        if not server.is_mariadb:
            plugin = "SELECT plugin FROM mysql.user WHERE user = %s"
            assert server.admin.value(plugin, source.new_reader().user) == "caching_sha2_password"
        # A new user's first login is the one in which caching_sha2_password needs the password.
        assert not is_encrypted(program, source.new_reader(), "ssl-mode=DISABLED")
        for parameters in ("", "ssl-mode=required", f"ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}"):
            assert is_encrypted(program, source.new_reader(), parameters)

        user = source.new_reader()
        assert is_encrypted(program, user, f"ssl-mode=VERIFY_CA&ssl-ca={ca}", "localhost")
        for parameters, host in [
            (f"ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}", "localhost"),
            (f"ssl-mode=VERIFY_IDENTITY&ssl-ca={stranger}", "127.0.0.1"),
            ("ssl-mode=VERIFY_IDENTITY", "127.0.0.1"),
            (f"ssl-mode=VERIFY_CA&ssl-ca={stranger}", "127.0.0.1"),
            (f"ssl-mode=REQUIRED&ssl-ca={stranger}", "127.0.0.1"),
            (f"ssl-ca={stranger}", "127.0.0.1"),
            (f"ssl-ca={ca.with_suffix('.key')}", "127.0.0.1"),
        ]:
            assert is_encrypted(program, user, parameters, host, refused="server's certificate")

        with source.session() as admin:
            admin.execute("SET GLOBAL require_secure_transport = ON")
            plain = f"{user.address}?ssl-mode=DISABLED"
            run = program.run("replicate", plain, "-", status=1)
            admin.execute("SET GLOBAL require_secure_transport = OFF")
        # MariaDB answers as it does to a wrong password.
        assert_explained(run, "must have TLS" if source.is_mariadb else "ssl-mode=REQUIRED")

        pipeline = pipeline_of(program, source, sqlite)
        certified = source.new_reader("REQUIRE X509").address
        with Proxy(source.port) as proxy:
            pipeline.source_address = f"{proxy.reroute(user.address)}?ssl-ca={ca}"
            pipeline.once()
            handshake = proxy.swallow_reply(CLIENT_HELLO)
            assert "trying again" in pipeline.once().stderr and handshake.sprung.is_set()

        pipeline.source_address = f"{certified}?ssl-ca={ca}&{showing(client)}"
        with pipeline.streaming() as run:
            source.execute("INSERT INTO t SELECT 2")
            pipeline.wait_until_mirrored(run)
            server.disconnect("user LIKE %s", "user%")
            source.execute("INSERT INTO t SELECT 3")
            pipeline.wait_until_mirrored(run)
        assert_stops(pipeline, certified, "client certificate")
        assert_stops(pipeline, f"{certified}?{showing(impostor)}", "certificate")

        issue(tmp_path, "server", stranger, "IP:127.0.0.1")
        server.admin.execute(
            "FLUSH SSL" if server.is_mariadb else "ALTER INSTANCE RELOAD TLS NO ROLLBACK ON ERROR"
        )
        assert_stops(pipeline, pipeline.source_address, "certificate")


def test_a_server_without_tls(own_server, family, program, tmp_path):
    server = own_server(**({"tls_version": ""} if family == "mysql" else {}))
    with server.database() as source:
        source.execute(TABLE)
        assert not is_encrypted(program, source.new_reader(), "")
        assert not is_encrypted(program, source.new_reader(password=""), "ssl-mode=PREFERRED")
        ca = issue(tmp_path, "ca")
        for parameters in ("ssl-mode=REQUIRED", f"ssl-ca={ca}", "ssl-mode=VERIFY_IDENTITY"):
            # Not even the user's name is sent.
            assert is_encrypted(program, source.new_reader(), parameters, refused="not offer TLS")


@into("sqlite")
def test_a_password_from_a_variable_and_one_that_has_changed(source, program, pipeline):
    source.execute(TABLE)
    user = source.new_reader(password=new_password() + "@/?%:'é &")
    program.env["PASSWORD"] = user.password
    address = f"mariadb://{user.user}:${{PASSWORD}}@127.0.0.1:{user.port}/{user.name}"
    pipeline.source_address = address
    script = pipeline.start("--dry-run").expect_exit(0).stdout
    assert f"{source.name}.t is copied" in script and listed(program) == []
    pipeline.sync()
    assert user.user in pipeline.status()["source"]

    source.execute(f"ALTER USER {user.user} IDENTIFIED BY 'another'")
    assert_stops(pipeline, address, "Access denied", "password")


@on_mariadb
def test_a_wrong_address_is_explained(source, program):
    good = source.new_reader()
    for address, mention in [
        (replace(good, port=free_port()).address, "host and port"),
        (replace(good, name="nowhere").address, "database"),
        (replace(good, name="").address, "names no database"),
        (good.address.replace(PASSWORD_MARK, PASSWORD_MARK + "/"), "%2F"),
        (good.address + "?sslmode=require", "ssl-mode"),
        (good.address + "?ssl-mode=always", "VERIFY_IDENTITY"),
        (good.address + "?ssl-mode=VERIFY_CA", "no ssl-ca"),
        (good.address + "?ssl-mode=DISABLED&ssl-ca=ca.pem", "DISABLED"),
        (good.address + "?ssl-key=client.key", "ssl-cert"),
        (good.address + "?ssl-ca=missing.pem", "missing.pem"),
    ]:
        assert_explained(program.run("replicate", address, "-", status=1), mention)
    assert listed(program) == []
