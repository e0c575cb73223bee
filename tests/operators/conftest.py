"""A real broker with a second listener that wants TLS and SCRAM, and that gives no right unasked."""

import subprocess
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from chronograph.broker import LocalKafka
from chronograph.broker.ports import free_ports

PASSWORD = "c0rrect-h0rse"


def certificate(folder, name):
    """Self-signed, for loopback."""
    options = f"-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}".split()
    files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", *options, *files], cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.crt"


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    trusted, (port,) = certificate(folder, "broker"), free_ports(1)
    (folder / "broker.pem").write_text((folder / "broker.key").read_text() + trusted.read_text())
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(folder / "broker.pem"),
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with LocalKafka(folder / "kafka", settings=settings, listeners={"SASL_SSL": port}, frugal=True) as broker:
        admin = AdminClient({"bootstrap.servers": broker.servers})

        def user(name, *rights):
            """The settings of a new user. A right is (resource type, name or prefix*, operations)."""
            bindings = [
                AclBinding(
                    ResourceType[kind],
                    pattern.rstrip("*"),
                    ResourcePatternType.PREFIXED if pattern.endswith("*") else ResourcePatternType.LITERAL,
                    f"User:{name}",
                    "*",
                    AclOperation[operation],
                    AclPermissionType.ALLOW,
                )
                for kind, pattern, operations in rights
                for operation in operations.split()
            ]
            for future in admin.create_acls(bindings).values() if bindings else ():
                future.result()
            info = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
            login = UserScramCredentialUpsertion(name, info, PASSWORD.encode())
            admin.alter_user_scram_credentials([login])[name].result()
            settings = {
                "security.protocol": "SASL_SSL",
                "sasl.mechanism": "SCRAM-SHA-512",
                "sasl.username": name,
                "sasl.password": PASSWORD,
                "ssl.ca.location": str(trusted),
            }
            # The broker learns of changes a little later, and in order. So once the login works, the rights hold too.
            AdminClient({"bootstrap.servers": f"127.0.0.1:{port}", **settings}).list_topics(timeout=60)
            return settings

        yield SimpleNamespace(url=f"kafka://127.0.0.1:{port}", user=user, stranger=certificate(folder, "stranger"))
