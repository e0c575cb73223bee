"""One set of credentials for two sorts of client: ours take librdkafka's settings, and Faust's take objects."""

import os
import ssl
from collections.abc import Mapping
from typing import Any

from faust.auth import GSSAPICredentials, SASLCredentials, SSLCredentials
from faust.types.auth import CredentialsT

from chronograph.model.errors import InvalidValue

_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_FILELESS_KEYS = ("ssl.key.pem", "ssl.certificate.pem", "ssl.keystore.location")


def for_faust(settings: Mapping[str, Any]) -> CredentialsT | None:
    """Raises `InvalidValue` where Faust cannot do as the settings say."""
    protocol = str(settings.get("security.protocol", "")).upper()
    context = _context(settings) if protocol.endswith("SSL") else None
    if not protocol.startswith("SASL"):
        return None if context is None else SSLCredentials(context)
    mechanism = _mechanism(settings) or "GSSAPI"
    if mechanism == "GSSAPI":
        service = settings.get("sasl.kerberos.service.name", "kafka")
        return GSSAPICredentials(kerberos_service_name=service, ssl_context=context)
    if mechanism not in _PASSWORD_MECHANISMS:
        raise InvalidValue(f"Faust's own clients cannot take {mechanism} from these; give the app broker_credentials")
    username, password = settings.get("sasl.username"), settings.get("sasl.password")
    return SASLCredentials(username=username, password=password, ssl_context=context, mechanism=mechanism)


def _mechanism(settings: Mapping[str, Any]) -> str:
    return str(settings.get("sasl.mechanism") or settings.get("sasl.mechanisms") or "").upper()


def _context(settings: Mapping[str, Any]) -> ssl.SSLContext:
    if inline := [name for name in _FILELESS_KEYS if name in settings]:
        raise InvalidValue(
            f"Faust's own clients cannot take {inline[0]}; use ssl.certificate.location and ssl.key.location, "
            "or give the app broker_credentials"
        )
    location = settings.get("ssl.ca.location", "probe")
    where = {} if location == "probe" else {"capath" if os.path.isdir(location) else "cafile": location}
    try:
        context = ssl.create_default_context(cadata=settings.get("ssl.ca.pem"), **where)
        if certificate := settings.get("ssl.certificate.location"):
            # Given no password at all, OpenSSL would ask at the terminal.
            key, password = settings.get("ssl.key.location"), settings.get("ssl.key.password", "")
            context.load_cert_chain(certificate, key, password)
    except OSError as error:
        raise InvalidValue(f"a certificate or key in the ssl.* settings cannot be read: {error}") from None
    verifies = str(settings.get("enable.ssl.certificate.verification")).lower() not in ("false", "f", "0")
    identification = str(settings.get("ssl.endpoint.identification.algorithm", "https"))
    context.check_hostname = verifies and identification.lower() != "none"
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    return context


def from_faust(credentials: CredentialsT | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings, and what they leave open filled in from an app's credentials."""
    if credentials is None:
        return dict(given)
    found: dict[str, Any] = {"security.protocol": credentials.protocol.value}
    if not (_mechanism(given) or isinstance(credentials, SSLCredentials)):
        if isinstance(credentials, SASLCredentials):
            found |= {"sasl.username": credentials.username, "sasl.password": credentials.password}
        elif isinstance(credentials, GSSAPICredentials):
            found["sasl.kerberos.service.name"] = credentials.kerberos_service_name
        else:
            raise InvalidValue(
                f"the graph's clients cannot use the app's {type(credentials).__name__}; "
                "pass kafka= with sasl.mechanism and its librdkafka settings"
            )
        found["sasl.mechanism"] = credentials.mechanism.value
    if context := getattr(credentials, "context", None) or getattr(credentials, "ssl_context", None):
        found |= _trust(context, has_authorities=any(name.startswith("ssl.ca.") for name in given))
    return found | dict(given)


def _trust(context: ssl.SSLContext, has_authorities: bool) -> dict[str, Any]:
    """A context tells whom it trusts, but never its own key."""
    found = {
        "enable.ssl.certificate.verification": context.verify_mode != ssl.CERT_NONE,
        "ssl.endpoint.identification.algorithm": "https" if context.check_hostname else "none",
    }
    if not has_authorities and (authorities := context.get_ca_certs(binary_form=True)):
        found["ssl.ca.pem"] = "".join(map(ssl.DER_cert_to_PEM_cert, authorities))
    return found
