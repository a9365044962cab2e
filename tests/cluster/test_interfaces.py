"""Which interface ranks are told to use, where hosts have several that work."""

import pytest

from tests.harness import by_rank

SAY = "--hosts", "node[1-2]", "sh", "-c", "echo $MASTER_ADDR $GLOO_SOCKET_IFNAME ${NCCL_SOCKET_IFNAME-unset}"


class TestBesideAVeth:
    @pytest.fixture(scope="class")
    @classmethod
    def user(cls, class_lab, class_user):
        """Each host's card, `nic`, is a bridge that is no faster than cilium_host, and listed after it."""
        for number, other in ((1, 2), (2, 1)):
            steps = [
                "ip link add cilium_host up type veth peer name cilium_net && ip link set cilium_net up",
                f"ip addr add 10.88.0.{number}/32 dev cilium_host",
                "ip link add nic up type bridge && ip addr flush dev eth0 && ip link set eth0 master nic",
                f"ip addr add 10.77.1.{number}/16 dev nic && ip route add 10.88.0.{other} via 10.77.1.{other}",
            ]
            class_lab("on", f"node{number}", "sh", "-c", " && ".join(steps))
        return class_user

    def test_a_veth_with_both_ends_on_the_host_loses(self, user):
        assert by_rank(user.run(*SAY).stdout)[1] == ["10.77.1.1 nic nic"]

    def test_an_interface_in_the_named_nccl_file_wins(self, user):
        user.write("my.conf", "# ours\nNCCL_SOCKET_IFNAME=cilium_host\n")
        said = by_rank(user.run(*SAY, env={"NCCL_CONF_FILE": "my.conf"}).stdout)
        assert said[0] == ["10.88.0.1 cilium_host unset"]


@pytest.mark.parametrize(("command", "status"), [((), 2), (("doctor",), 1)])
def test_a_master_address_of_another_host_is_refused(user, command, status):
    done = user.run(*command, "--hosts", "node1,node2", "--master-addr", "10.77.1.2", "true", status=status)
    assert "belongs to node2" in done.stdout + done.stderr


def test_the_doctor_finds_an_interface_that_does_not_exist(user):
    done = user.run("doctor", "--hosts", "node1,node2", "--env", "GLOO_SOCKET_IFNAME=eth9", "true", status=1)
    assert "no interface fits GLOO_SOCKET_IFNAME=eth9" in done.stdout
