"""Write arbiter.kiss2, a two-way bus arbiter, and arbiter_fault.csv, a capture of a broken one.

From row 2000 on, the device forgets that it served A last. 1% of its outputs are misread.
"""

from pathlib import Path

from rnnfsm import read_machine
from rnnfsm.machine.simulation import simulate_fault

ARBITER = """\
# Inputs: req_a req_b. Outputs: grant_a grant_b. After a pause, a tie goes to the other side.
.i 2
.o 2
.r after_b
00 after_b after_b 00
1- after_b serve_a 10
01 after_b serve_b 01
00 after_a after_a 00
10 after_a serve_a 10
-1 after_a serve_b 01
1- serve_a serve_a 10
0- serve_a after_a 00
-1 serve_b serve_b 01
-0 serve_b after_b 00
.e
"""


def main():
    folder = Path(__file__).parent
    (folder / "arbiter.kiss2").write_text(ARBITER)
    machine = read_machine(folder / "arbiter.kiss2")
    transition = machine.states.index("serve_a"), machine.inputs.index("00")
    target = machine.states.index("after_b")
    trace = simulate_fault(
        machine, 3000, transition=transition, onset=2000, target=target, flip=0.01
    ).trace
    rows = [
        ",".join(trace.inputs.alphabet[i] + trace.outputs.alphabet[o])
        for i, o in zip(trace.inputs.codes, trace.outputs.codes, strict=True)
    ]
    header = "req_a,req_b,grant_a,grant_b"
    (folder / "arbiter_fault.csv").write_text("\n".join([header, *rows, ""]))


if __name__ == "__main__":
    main()
