"""Services that open and close an incident by its key. Each alert gets an incident of its own."""

from urllib.parse import urlencode

import apprise
import requests
from apprise.plugins import jira, opsgenie

from rigwatch.io.sinks.base import SinkUnavailable, failure_of

# Apprise's name for the key, by the scheme of a service's URL.
_KEYS = {
    "pagerduty": "dedup",
    "opsgenie": "alias",
    "jira": "alias",
    "splunk": "entity_id",
    "victorops": "entity_id",
}


def incident_key(alert_id: str) -> str:
    return f"rigwatch-{alert_id}"


def for_alert(service: apprise.NotifyBase, alert_id: str, given_url: str) -> apprise.NotifyBase:
    """`service` with the alert's incident key, if it has incidents.

    The key is appended to its URL, where the last value of a repeated parameter counts.
    """
    url: str = service.url()  # type: ignore[no-untyped-call]
    if not (name := _KEYS.get(url.partition(":")[0])):
        return service
    query = {name: incident_key(alert_id)}
    if "action=" not in given_url:
        query["action"] = "map"  # By default, PagerDuty's plugin never resolves.
    return apprise.Apprise.instantiate(f"{url}&{urlencode(query)}") or service


def close_by_alias(service: apprise.NotifyBase, note: str) -> bool:
    """Close an Opsgenie or Jira alert. False, with nothing done, for any other service or action.

    Apprise closes only what the same object has opened, and so nothing after a restart.
    """
    if isinstance(service, opsgenie.NotifyOpsgenie):
        api = opsgenie.OPSGENIE_API_LOOKUP[str(service.region_name)]
    elif isinstance(service, jira.NotifyJira):
        api = jira.JIRA_API_LOOKUP[str(service.region_name)]
    else:
        return False
    mapped = service.mapping[apprise.NotifyType.SUCCESS]
    if (mapped if service.action == "map" else service.action) != "close":
        return False
    try:
        reply = requests.post(
            f"{api}/{service.alias}/close",
            params={"identifierType": "alias"},
            json={"source": "rigwatch", "note": note},
            headers={"Authorization": f"GenieKey {service.apikey}"},
            verify=service.verify_certificate,
            timeout=service.request_timeout,
        )
    except requests.RequestException:
        raise SinkUnavailable("the receiver could not be reached") from None
    if not reply.ok:
        raise failure_of(reply.status_code)
    return True
