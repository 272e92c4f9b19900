"""Certificates, for any server that is reached over TLS."""

import ssl

from rigwatch.config.servers import ServerSettings
from rigwatch.core.errors import InputError


def tls_context(server: ServerSettings) -> ssl.SSLContext:
    """A context that checks the server's certificate and name, and shows ours if there is one."""
    key = "ca_file"
    try:
        context = ssl.create_default_context(cafile=server.ca_file)
        key = "cert_file or key_file"
        if server.cert_file:
            # An empty password, or OpenSSL would ask the terminal for one.
            context.load_cert_chain(server.cert_file, server.key_file, password="")
    except OSError as error:
        raise InputError(f"the {key} for {server.url} is no usable PEM file: {error}") from None
    return context
