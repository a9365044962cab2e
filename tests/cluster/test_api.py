import sys

from tests.lab import FRAMEWORK_PYTHON


def test_a_function_runs_on_hosts_that_have_neither_clusterdash_nor_its_source(lab, user):
    (user.cwd / "caller.py").write_text(f"""
import clusterdash, socket
def work(weight):
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    total = torch.tensor(weight)
    dist.all_reduce(total)
    dist.destroy_process_group()
    return socket.gethostname(), total.item()
args = {{0: (1,), 1: (10,), 2: (100,)}}
result = clusterdash.run(work, args, hosts=["node1:2", "node2"], python="{FRAMEWORK_PYTHON}")
print(result.return_values)
""")
    assert (
        user.shell(sys.executable, "caller.py").stdout == "{0: ('node1', 111), 1: ('node1', 111), 2: ('node2', 111)}\n"
    )
    assert not lab.leftovers()
