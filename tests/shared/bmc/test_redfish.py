"""The Redfish reader, against a mock on loopback."""

import ssl
import subprocess
import time
from contextlib import closing, suppress

import pytest

from sentinel_shared.bmc.redfish import Redfish
from sentinel_shared.bmc.redfish_client import RedfishClient, check_address
from sentinel_shared.bmc.sensors import BmcError, results_of
from support.bmcs import PASSWORD, USER, link, part, redfish_mock, redfish_tree


def read(tree, password=PASSWORD, deadline=20, tls=None, certificate=None):
    with (
        redfish_mock(tree, tls) as url,
        closing(RedfishClient(url, deadline, USER, password, certificate)) as client,
    ):
        return {one.test: one.outcome for one in results_of(Redfish(client.get).sensors())}


def test_a_sound_chassis_passes_though_a_sensor_with_no_reading_says_critical():
    groups = ("power-supplies", "fans", "leak-detectors", "temperatures")
    assert read(redfish_tree()) == dict.fromkeys(groups, "passed")


@pytest.mark.parametrize(("manager", "full"), [(None, False), ({}, None)])
def test_an_event_log_that_is_not_listed_is_not_called_sound(manager, full):
    tree = redfish_tree() | ({} if manager is None else {"Managers/BMC": manager})
    with redfish_mock(tree) as url, closing(RedfishClient(url, 20, USER, PASSWORD, None)) as client:
        assert Redfish(client.get).log_is_full() is full


def test_supplies_with_no_state_are_not_a_pass():
    tree = redfish_tree()
    for number in range(3):
        del tree[f"Chassis/Tray/PowerSubsystem/Supplies/{number}"]["Status"]
    assert read(tree)["power-supplies"] == "could_not_run"


@pytest.mark.parametrize("health", [None, "OK"])
@pytest.mark.parametrize(("offline", "outcome"), [(1, "failed"), (3, "could_not_run")])
def test_a_supply_that_is_offline_has_failed_unless_all_are(offline, outcome, health):
    tree = redfish_tree()
    for number in range(offline):
        status = {"State": "UnavailableOffline", "Health": health}
        tree[f"Chassis/Tray/PowerSubsystem/Supplies/{number}"]["Status"] = status
    assert read(tree)["power-supplies"] == outcome


@pytest.mark.parametrize(
    ("fan", "outcome"),
    [
        ({"Reading": 0, "ReadingUnits": "RPM"}, "failed"),
        ({"SpeedPercent": {"Reading": 0, "SpeedRPM": 0}}, "failed"),
        ({"SpeedPercent": {"Reading": 0, "SpeedRPM": 900}}, "passed"),
        ({"Reading": 0, "ReadingUnits": "Percent"}, "passed"),
        ({"Reading": 0, "Name": "PSU1 Fan"}, "passed"),
        *(
            ({"Reading": 0, "Status": {"State": state, "Health": "OK"}}, "passed")
            for state in ("Absent", "Disabled", "StandbySpare", "StandbyOffline")
        ),
    ],
)
def test_a_fan_that_should_turn_and_does_not_is_no_pass_whatever_its_health(fan, outcome):
    tree = redfish_tree()
    tree["Chassis/Old/Thermal"]["Fans"].append(part("Fan 3") | fan)
    assert read(tree)["fans"] == outcome


def test_a_wrong_password_is_named_as_the_cause():
    with pytest.raises(BmcError, match=r"401.*check the user and the password"):
        read(redfish_tree(), password="wrong")


def test_an_answer_that_trickles_in_meets_the_deadline():
    def trickle(handler):
        with suppress(OSError):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")
            for _ in range(1000):
                handler.wfile.write(b" ")
                time.sleep(0.05)

    with pytest.raises(BmcError, match=r"did not answer within 0\.3s"):
        read(redfish_tree() | {"Chassis": trickle}, deadline=0.3)


def test_a_link_out_of_the_service_is_not_followed():
    with pytest.raises(BmcError, match="links outside"):
        read({"": {"Chassis": {"@odata.id": "/elsewhere"}}})


def test_every_page_of_a_collection_is_read():
    tree = redfish_tree()
    tree["page2"] = tree["Chassis"]
    tree["Chassis"] = {"Members": [], "Members@odata.nextLink": link("page2")["@odata.id"]}
    assert "fans" in read(tree)


def test_a_password_never_travels_in_the_clear():
    with pytest.raises(ValueError, match="needs https"):
        check_address("http://bmc.example")


@pytest.mark.system
def test_a_bmcs_own_certificate_is_trusted_only_when_it_is_named(tmp_path):
    certificate, key = tmp_path / "bmc.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bmc"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    assert read(redfish_tree(), tls=tls, certificate=str(certificate))["fans"] == "passed"
    with pytest.raises(BmcError, match="CERTIFICATE_VERIFY_FAILED"):
        read(redfish_tree(), tls=tls)
